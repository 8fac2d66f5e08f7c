"""The results folder: its layout, its records, and the tables that are rebuilt from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ValidationError

from cartocell_bmz import __version__
from cartocell_bmz.batch.settings import Settings
from cartocell_bmz.columns import IMAGE_COLUMNS
from cartocell_bmz.errors import UsageError
from cartocell_bmz.grid import Shape, VoxelSize
from cartocell_bmz.io.atomic import replacing
from cartocell_bmz.io.tables import write_csv

FORMAT_VERSION = 1


class ModelUsed(BaseModel):
    """Which network ran, and on what."""

    name: str
    sha256: dict[str, str]
    engine: str
    device: str
    precision: str


class Run(BaseModel):
    """The content of `run.json`."""

    format_version: int = FORMAT_VERSION
    product_version: str = __version__
    settings: Settings
    model: ModelUsed


class Record(Run):
    """All that is known of one image. It is written last, so its files are whole if it exists."""

    image: str
    source: str
    part: str = ""
    source_sha256: str | None = None
    status: Literal["ok", "failed"]
    reason: str = ""
    shape: Shape | None = None
    voxel_size_um: VoxelSize | None = None
    channels: list[int] = []
    cell_count: int | None = None
    lumen_count: int | None = None


class Results:
    """Paths within one results folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run_file = folder / "run.json"
        self.images_table = folder / "images.csv"

    def labels(self, image: str) -> Path:
        """Give the path of an image's cell ids."""
        return self.folder / "labels" / f"{image}.tif"

    def lumens(self, image: str) -> Path:
        """Give the path of an image's lumen ids."""
        return self.folder / "lumens" / f"{image}.tif"

    def overlay(self, image: str) -> Path:
        """Give the path of an image's overlay picture."""
        return self.folder / "figures" / "overlays" / f"{image}.png"

    def record(self, image: str) -> Path:
        """Give the path of an image's record."""
        return self.folder / "records" / f"{image}.json"

    def files_of(self, image: str) -> list[Path]:
        """List all that a run writes for one image."""
        return [self.labels(image), self.lumens(image), self.overlay(image), self.record(image)]

    def files_to_replace(self, images: Sequence[str], *, overwrite: bool) -> list[Path]:
        """List the files of an earlier run, and any others in the way, if they may go."""
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file. Give a folder with -o.")
        earlier = [path.stem for path in self.record("").parent.glob("*.json") if _is_record(path)]
        files = [self.run_file, self.images_table]
        files += [path for image in {*images, *earlier} for path in self.files_of(image)]
        existing = [path for path in files if path.exists()]
        if existing and not overwrite:
            raise UsageError(
                f"{self.folder} already holds results ({existing[0].name}). "
                "Give another folder with -o, or --overwrite to replace them."
            )
        return existing

    def write_json(self, path: Path, content: Run) -> None:
        """Save `run.json` or a record."""
        with replacing(path) as partial:
            partial.write_text(content.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def write_tables(self, records: Sequence[Record]) -> pd.DataFrame:
        """Save `images.csv` and give its table."""
        rows = []
        for record in records:
            sizes = zip("zyx", record.voxel_size_um or (None,) * 3, strict=True)
            rows.append(record.model_dump() | {f"voxel_{axis}_um": step for axis, step in sizes})
        types = {column.name: column.dtype for column in IMAGE_COLUMNS}
        table = pd.DataFrame(rows, columns=list(types)).astype(types)
        write_csv(self.images_table, table)
        return table


def _is_record(path: Path) -> bool:
    try:
        Record.model_validate_json(path.read_bytes())
    except ValidationError:
        return False
    return True
