"""Taking in label images that were corrected in another program."""

import logging
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cartocell_bmz.batch.checksums import checksum
from cartocell_bmz.batch.corrections.store import Shelf, Tie, folders_in, numbered_files, read_tie
from cartocell_bmz.batch.names import folded
from cartocell_bmz.batch.records import Record
from cartocell_bmz.batch.results import Results
from cartocell_bmz.errors import CartoCellError, UsageError, listed
from cartocell_bmz.io.images import is_image, stem_of
from cartocell_bmz.io.labels import read_ids
from cartocell_bmz.proofread.correction import from_whole_labels

_log = logging.getLogger(__name__)


class Intake:
    """Label files that were put in `corrections/`, or edited where a run wrote them."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._put_there = sorted(filter(is_image, results.corrections.glob("[!.]*")))

    def waiting(self, record: Record) -> list[Path]:
        """List an image's files that have not been taken in, from the oldest on."""
        files = [path for path in self._put_there if folded(stem_of(path)) == folded(record.image)]
        for holder in (self._results, self._results.corrected):
            labels = holder.image_file("labels", record.image)
            own = record if holder is self._results else holder.read_record(record.image)
            if own and labels.exists() and not own.vouches_for(labels):
                files.append(labels)
        taken = set(_imported([self._results.corrections / record.image])) if files else set()
        new = [path for path in files if checksum([path]) not in taken]
        return sorted(new, key=lambda path: path.stat().st_mtime_ns)

    def take_in(self, record: Record) -> None:
        """Turn an image's waiting files into corrections. The files stay where they are."""
        for path in self.waiting(record):
            cells = read_ids(path)
            if cells.shape != record.shape:
                raise CartoCellError(
                    f"{path}: Its shape is {cells.shape}, but its image's is {record.shape}. "
                    "Save the whole stack of labels, or move the file away."
                )
            shown = self._results.corrected.read_record(record.image) or record
            correction = from_whole_labels(cells, _cells_in_voxels(shown), shown.cell_marks())
            tie = Tie.to(record, imported_sha256=checksum([path]))
            Shelf(self._results.corrections / record.image, tie).write(correction, None)
            _log.info("Took in the corrected labels %s.", path)

    def rescue(self, images: Iterable[str]) -> None:
        """Take in the files of images whose results are about to be deleted."""
        for record in map(self._results.read_record, sorted(images)):
            if record and record.status == "ok":
                self.take_in(record)

    def check_names(self, images: Collection[str]) -> None:
        """Refuse to pass over a correction because its name is mistyped."""
        names = set(map(folded, images))
        if unknown := [path for path in self._put_there if folded(stem_of(path)) not in names]:
            taken = set(_imported(folders_in(self._results).values()))
            if strays := [path for path in unknown if checksum([path]) not in taken]:
                raise UsageError(
                    f"{listed(strays, 5)}: Named like no file in labels/. Rename or move it."
                )


def _imported(folders: Iterable[Path]) -> Iterator[str | None]:
    return (read_tie(path).imported_sha256 for each in folders for path in numbered_files(each))


def _cells_in_voxels(record: Record) -> pd.DataFrame:
    assert record.voxel_size_um
    cells = record.table("cells")
    steps = np.multiply(record.voxel_size_um, [record.settings.z_correction, 1, 1])
    places = {a: cells[f"centroid_{a}_um"] / step for a, step in zip("zyx", steps, strict=True)}
    voxels = (cells["labelled_volume_um3"] / steps.prod()).round()
    return cells[["cell", "cyst"]].astype(int).assign(voxels=voxels, **places)
