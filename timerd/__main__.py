from timerd.cli import main

main(prog_name="timerd")
