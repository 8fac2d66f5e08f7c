"""The `polarity` command: its work on one image, its ratings, and its tables."""
