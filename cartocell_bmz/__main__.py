"""Lets `python -m cartocell_bmz` stand in for the command."""

from cartocell_bmz.cli.main import main

if __name__ == "__main__":
    main()
