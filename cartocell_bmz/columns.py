"""Every output column, declared once. The CSV files and their reference page come from here."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    """One column of an output table."""

    name: str
    dtype: Literal["string", "Int64", "float64"]
    unit: str
    definition: str


IMAGE_COLUMNS = (
    Column("image", "string", "", "The image's name, which its files in the results carry too."),
    Column("status", "string", "", "`ok`, or `failed` if it could not be read or processed."),
    Column("reason", "string", "", "Why it failed, and what to do."),
    Column("cell_count", "Int64", "", "Cells in the image."),
    Column("lumen_count", "Int64", "", "Spaces that cells enclose."),
    *(Column(f"voxel_{a}_um", "float64", "µm", f"The spacing used along {a}.") for a in "zyx"),
    Column("source", "string", "", "The file that it came from."),
)
