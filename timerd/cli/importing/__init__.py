"""Reads the files of `timerd import`.

`source` decodes a file. An export goes to `export_format`; CSV and JSON lines go through `formats`
and `rows`. `staging` has the daemon check the resulting items, and then store them.
"""
