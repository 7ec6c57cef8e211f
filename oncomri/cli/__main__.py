from oncomri.cli import main

main(prog_name="oncomri")
