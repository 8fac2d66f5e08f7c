"""Write columns.md from the product's one table of columns: python docs/columns.py."""

from pathlib import Path

from cartocell_bmz.columns import tables
from cartocell_bmz.measure.flags import DOUBTFUL, EXCLUDING

INTRODUCTION = """# Columns and flags

An empty value is undefined; it never means zero. Capitals in a name stand for a series of columns.
[Measurements](measurements.md) gives the methods. `python docs/columns.py` writes this page.
"""


def reference():
    """Give the page's text."""
    lines = [INTRODUCTION]
    for name, columns in tables(1).items():
        lines += [f"## {name}.csv", "", "| Column | Unit | Meaning |", "|---|---|---|"]
        rows = {}
        for column in columns:
            unit = (
                column.unit
                if column.family.endswith(("_um3", "intensity")) or not column.family
                else ""
            )
            rows.setdefault(column.family or column.name, f"{unit} | {column.definition}")
        lines += [*(f"| `{key}` | {text} |" for key, text in rows.items()), ""]
    lines += ["## Flags", "", "| Flag | Status | Meaning |", "|---|---|---|"]
    for status, flags in (("excluded", EXCLUDING), ("flagged", DOUBTFUL)):
        lines += [f"| `{flag}` | {status} | {meaning} |" for flag, meaning in flags.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), encoding="utf-8")
