from crashtriage.cli.main import main

main()
