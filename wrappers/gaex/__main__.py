from gaex.cli import main

main()
