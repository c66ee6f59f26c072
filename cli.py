from visctx.cli import main

main()
