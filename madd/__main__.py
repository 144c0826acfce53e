from madd.cli import main

main()
