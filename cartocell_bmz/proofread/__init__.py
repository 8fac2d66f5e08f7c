"""Editing cells by hand, and laying such corrections over automatic labels. It reads no files."""
