"""The commands, in one module for each noun. Docstrings of commands are their --help."""
