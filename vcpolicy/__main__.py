from vcpolicy.cli.main import main

main(prog_name="vcpolicy")
