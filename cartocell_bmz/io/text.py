"""Text files in the encodings that editors and spreadsheets save."""

from pathlib import Path


def read_text(path: Path) -> str:
    """Read a file by its byte order mark if it has one, else as UTF-8, else as Windows-1252."""
    from charset_normalizer import from_path

    return str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
