from worldloom.cli import main

main()
