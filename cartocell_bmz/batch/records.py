"""What a results folder stores as JSON: `run.json`, and one record per image."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from cartocell_bmz import __version__, columns
from cartocell_bmz.batch.settings import ImageSettings, Settings
from cartocell_bmz.choices import Top
from cartocell_bmz.grid import Array, Shape, VoxelSize
from cartocell_bmz.io.acquisition import ChannelSettings
from cartocell_bmz.io.sheet import Sheet
from cartocell_bmz.measure.doubt import Doubt
from cartocell_bmz.measure.marks import Mark, marks_of
from cartocell_bmz.missing.record import unpacked
from cartocell_bmz.report.spheroid_views import SpheroidView
from cartocell_bmz.report.views import CystView

FORMAT_VERSION = 1

StoredTable = dict[str, list[Any]]


class ModelUsed(BaseModel):
    """Which network ran, and on what."""

    name: str
    sha256: dict[str, str]
    device: str
    engine: str = ""
    """This and the precision are known only where an image is done, so `run.json` lacks them."""
    precision: str = ""
    groups: list[str] = []
    """Of a polarity model."""


class ChannelRecord(BaseModel):
    """How one channel of an image was recorded."""

    stated: ChannelSettings
    number_type: str
    role: str = ""
    """`outlines`, or a stain of the polarity analysis."""
    value_step: int | None = None
    saturated_share: float | None = None


class Place(BaseModel):
    """Where in which file a stack is."""

    source: str
    position: int = 0
    """Counted from 1; 0 if the file has only one."""
    position_name: str = ""
    time: int = 0
    """Likewise."""
    time_h: float | None = None
    """The hours since the position's first time point, if the file says."""


class Planned(Place):
    """An image of the run."""

    image: str
    raw: Place | None = None
    """For a label image, the microscope's stack that goes with it."""
    top_of_labels: Top | None = None
    """For a label image from another results folder, the top that it had there."""
    frame_of_labels: Place | None = None
    """For a label image from another results folder, the frame of a movie that it was there."""

    @property
    def frame(self) -> Place | None:
        """The movie that it belongs to and its time there; None for a still."""
        places = (self, self.raw, self.frame_of_labels)
        return next((place for place in places if place and place.time), None)

    def specimen(self, number: int) -> str:
        """Name one of its cysts or spheroids. They are not tracked, so a movie is one specimen."""
        frame = self.frame
        return f"{frame.source}/{frame.position}" if frame else f"{self.image}/{number}"


class Run(BaseModel):
    """The content of `run.json`."""

    format_version: int = FORMAT_VERSION
    product_version: str = __version__
    settings: Settings
    model: ModelUsed | None
    """None if the labels were given, not found."""
    sheet: Sheet | None
    images: list[Planned]
    folder: str | None = None
    """Where the results folder lay when this was written, by which a copy knows that it is one."""

    def of(self, images: Collection[str]) -> "Run":
        """Give the same run with only some of its images."""
        return self.model_copy(update={"images": [p for p in self.images if p.image in images]})


class Record(Planned):
    """All that is known of one image. It is written last, so its files are whole if it exists."""

    format_version: int = FORMAT_VERSION
    product_version: str = __version__
    settings: ImageSettings
    model: ModelUsed | None
    source_sha256: str | None = None
    source_state: str | None = None
    """The files' sizes and times, by which a shard sees cheaply that they may have changed."""
    stack_sha256: str | None = None
    """That of the microscope's files alone, with no ROIs or labels."""
    labels_sha256: str | None = None
    status: Literal["ok", "failed"] = "failed"
    reason: str = ""
    shape: Shape | None = None
    voxel_size_um: VoxelSize | None = None
    cell_size_um: float | None = None
    cell_size_from: Literal["given", "image", "default"] | None = None
    top_in_file: Top | None = None
    channel_names: list[str] = []
    channels: dict[int, ChannelRecord] = {}
    """Those that were read, by their place in the file, from 1."""
    notes: list[str] = []
    missing: str | None = None
    """The voxels that were not imaged, if any, as `missing.record.packed` gives them."""
    tables: dict[str, StoredTable] = {}
    """`cysts`, `cells`, `lumens` and `edges`, column by column, with the last slice as the top."""
    views: list[CystView] = []
    field: str | None = None
    """An image with several cysts, from above, as a JPEG in base64."""
    marks: dict[int, Mark] = {}
    """By cell id, if the user has had a hand in it."""
    made_from: str | None = None
    """In `corrected/`, a checksum of the automatic record and the corrections."""
    roles: dict[str, str] = {}
    """For polarity, the number and name of each stain's channel. Its one table is `polarity`."""
    was_trained_on: bool = False
    spheroid_views: list[SpheroidView] = []

    @property
    def stack(self) -> tuple[str | None, int, int]:
        """Name the stack by its content, and not by where it lies."""
        place = self.raw or self
        return self.stack_sha256 or self.source_sha256, place.position, place.time

    def table(self, name: str) -> pd.DataFrame:
        """Give one of the tables of cysts, with its declared types."""
        return columns.typed(name, pd.DataFrame(self.tables[name]), len(self.channel_names))

    def missing_voxels(self) -> Array | None:
        """Mark what was not imaged, in an image that did not fail."""
        assert self.shape
        return unpacked(self.missing, self.shape)

    def cell_marks(self) -> dict[int, Mark]:
        """Give what the network and the user have said of each cell."""
        return self.marks or marks_of(Doubt.in_table(self.table("cells")))

    def vouches_for(self, labels: Path) -> bool:
        """Say whether a label file is the one that was measured."""
        return hashlib.sha256(labels.read_bytes()).hexdigest() == self.labels_sha256

    def counts(self) -> dict[str, int]:
        """Count what was found in an image that did not fail."""
        if self.settings.task == "polarity":
            return {"spheroid": len(self.spheroid_views)}
        return {noun: len(self.tables[f"{noun}s"]["cyst"]) for noun in ("cyst", "cell", "lumen")}


def stored(table: pd.DataFrame) -> StoredTable:
    """Turn a table into JSON's types, with None for what is undefined."""
    rows = json.loads(table.to_json(orient="values", double_precision=12))
    return {name: [row[k] for row in rows] for k, name in enumerate(table.columns)}
