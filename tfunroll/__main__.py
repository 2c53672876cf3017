from tfunroll.cli import main

main(prog_name="tfunroll")
