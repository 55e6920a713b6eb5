"""For `python -m timerd`."""

from timerd.cli import main

main(prog_name="timerd")
