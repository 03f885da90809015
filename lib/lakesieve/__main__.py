from lakesieve.cli.main import main

main()
