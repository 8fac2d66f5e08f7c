"""Other programs' ways in. They hold no science."""

PROGRAM = ("-P", "-m", "cartocell_bmz")
"""What Python takes to be `cartocell-bmz`. -P keeps stray files from being imported."""
