"""Text files in the encodings that editors and spreadsheets save."""

from pathlib import Path


def read_text(path: Path) -> str:
    """Read a file by its byte order mark if it has one, else as UTF-8, else as Windows-1252."""
    from bs4 import UnicodeDammit

    # It tries encodings in order. A detector that guesses takes some valid UTF-8 for Windows-1252.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""
