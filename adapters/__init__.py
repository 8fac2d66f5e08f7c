"""Other programs' ways in. They hold no science."""
