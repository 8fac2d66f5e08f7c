"""The files in `corrections/IMAGE/`: numbered crops, each tied to the image that it was made on."""

import os
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import BaseModel, Field

from cartocell_bmz.core.errors import UsageError
from cartocell_bmz.core.grid import Array, Shape, corner_of
from cartocell_bmz.io.atomic import atomic_path
from cartocell_bmz.io.checksums import stat_signature
from cartocell_bmz.measure.annotations import CellAnnotation
from cartocell_bmz.proofread.correction import Correction
from cartocell_bmz.results.migrations import parse_stored
from cartocell_bmz.results.records import StackIdentity

_NUMBERED = "[0-9]*.npz"


class ImageFingerprint(BaseModel):
    """Which image a correction is of."""

    shape: Shape
    stack: StackIdentity
    pixels_sha256: str | None = None
    """By this it is known again in a file that was saved anew."""
    imported: tuple[str, str] | None = None
    """The path in the results and the SHA-256 of the label file that it came from, if any."""


class _Header(BaseModel):
    """What a file holds beside its voxels. The aliases are the stored keys."""

    format_version: int = 1
    fingerprint: ImageFingerprint = Field(alias="tie")
    corner: Shape
    annotations: dict[int, CellAnnotation] = Field(alias="marks")


@dataclass(frozen=True)
class CorrectionStore:
    """A results folder's `corrections/`."""

    path: Path

    def files(self, image: str | None = None) -> list[Path]:
        """List the corrections in one image's folder, or in all, from the earliest on."""
        found = (self.path / image).glob(_NUMBERED) if image else self.path.glob(f"*/{_NUMBERED}")
        numbered = [path for path in found if path.stem.isdecimal()]
        return sorted(numbered, key=lambda path: (int(path.stem), path))

    def write(
        self,
        image: str,
        fingerprint: ImageFingerprint,
        correction: Correction,
        number: int | None = None,
    ) -> int:
        """Save a correction after all others, or in place of `number`. Give its number."""
        # One count for all images keeps the order when files are renamed.
        number = number or max((int(path.stem) for path in self.files()), default=0) + 1
        corner = corner_of(correction.box).tolist()
        header = _Header(tie=fingerprint, corner=corner, marks=dict(correction.annotations))
        text = np.frombuffer(header.model_dump_json(by_alias=True).encode(), np.uint8)
        with atomic_path(self._file(image, number)) as partial, partial.open("wb") as file:
            _write_arrays(file, about=text, cells=correction.cells, claimed=correction.mask)
            # Unlike results, these cannot be made again after a power cut.
            file.flush()
            os.fsync(file.fileno())
        return number

    def delete(self, image: str, number: int) -> None:
        """Take back what an undone step wrote."""
        self._file(image, number).unlink(missing_ok=True)

    def _file(self, image: str, number: int) -> Path:
        return self.path / image / f"{number:04}.npz"


def read_fingerprint(path: Path) -> ImageFingerprint:
    """Read which image a correction is of, and none of its voxels."""
    return _cached_fingerprint(path, stat_signature([path]))


@lru_cache(maxsize=10_000)
def _cached_fingerprint(path: Path, _state: str | None) -> ImageFingerprint:
    (text,) = _read_arrays(path, "about")
    return _parse_header(text, path).fingerprint


def read_correction(path: Path) -> Correction:
    """Read a whole correction."""
    text, cells, claimed = _read_arrays(path, "about", "cells", "claimed")
    header = _parse_header(text, path)
    box = tuple(slice(at, at + side) for at, side in zip(header.corner, cells.shape, strict=True))
    return Correction(box, cells, claimed, header.annotations)


def _parse_header(text: Array, path: Path) -> _Header:
    return parse_stored(text.tobytes(), _Header, path, migrations={})


def _write_arrays(file: BinaryIO, **arrays: Array) -> None:
    """Do as `np.savez_compressed`, whose fixed level of compression keeps the user waiting."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)


def _read_arrays(path: Path, *names: str) -> list[Array]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return [arrays[name] for name in names]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"{path} is damaged. Restore it from a backup, or move it away to go on without it."
        ) from error
