from zarrtrail.cli import main

main()
