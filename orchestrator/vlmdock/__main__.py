from vlmdock.cli.main import main

main(prog_name="vlmdock")
