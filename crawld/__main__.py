from crawld.cli import main

main(prog_name="crawld")
