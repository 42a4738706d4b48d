from meshglass.cli import main

main()
