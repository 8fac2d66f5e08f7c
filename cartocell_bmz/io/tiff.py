"""Plain TIFF, ImageJ TIFF and OME-TIFF stacks."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array
from cartocell_bmz.io.source import Source, StatedVoxelSize

# Inches are left out: they are a print resolution that a program wrote by default.
_MICROMETRES = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns"], 1.0),
    **dict.fromkeys(["micrometer", "micrometre", "micrometers", "micrometres"], 1.0),
    **{"nm": 1e-3, "nanometer": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6},
}
_MOST_COLOURS = 4


def tiff_sources(path: Path, axes: str | None = None) -> list[Source]:
    """List a file's stacks. `axes`, such as `ZCYX`, is used where the file's own are unclear."""
    with _opened(path) as tiff:
        _check_whole(tiff)
        sources = []
        for number, series in enumerate(tiff.series):
            sizes = dict(zip(_axes(series, axes), series.shape, strict=True))
            voxel_size, names = _ome(tiff, number) if series.kind == "ome" else _imagej(tiff)
            channel_count = sizes.get("C", 1)
            for time in range(sizes.get("T", 1)):
                part = _numbered("s", number, len(tiff.series)) + _numbered(
                    "t", time, sizes.get("T", 1)
                )
                sources.append(
                    Source(
                        path=path,
                        part="_".join(part),
                        shape=(sizes["Z"], sizes["Y"], sizes["X"]),
                        dtype=series.dtype,
                        stated_voxel_size=voxel_size,
                        channel_names=names
                        if len(names) == channel_count
                        else ("",) * channel_count,
                        read_channel=partial(_read, path, number, "".join(sizes), time),
                    )
                )
        return sources


def _numbered(letter: str, index: int, count: int) -> list[str]:
    return [f"{letter}{index + 1:0{len(str(count))}}"] if count > 1 else []


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF, and fail on damage that tifffile only logs while it gives fewer planes."""
    complaints = BufferingHandler(capacity=10**6)
    logger = logging.getLogger("tifffile")
    logger.addHandler(complaints)
    try:
        with tifffile.TiffFile(path) as tiff:
            try:
                yield tiff
            finally:
                for complaint in complaints.buffer:
                    if complaint.levelno >= logging.ERROR:
                        raise ValueError(complaint.getMessage())
    except (CartoCellError, MemoryError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise CartoCellError(
            f"It is damaged, cut short or not a TIFF ({error}). Copy or export it again."
        ) from error
    finally:
        logger.removeHandler(complaints)


def _check_whole(tiff: tifffile.TiffFile) -> None:
    if not tiff.series:
        raise ValueError("it holds no image")
    if tiff.is_ome and any(page is None for series in tiff.series for page in series):
        raise ValueError("planes that its OME metadata lists are missing")


def _axes(series: tifffile.TiffPageSeries, given: str | None) -> str:
    """Name each dimension as T, C, Z, Y or X."""
    stated, shape = series.axes, series.shape
    # Unnamed pages are planes by every program's convention. So few pages could be colours.
    if stated in ("QYX", "IYX") and not given and shape[0] > _MOST_COLOURS:
        return "ZYX"
    stated = stated.replace("S", "C")
    if set("ZYX") <= set(stated) <= set("TCZYX") and len(set(stated)) == len(stated):
        return stated
    if given and len(given) == len(shape):
        return given
    if len(shape) < 3:
        raise CartoCellError(f"It is one plane of {shape[0]} x {shape[1]} pixels. Give a z-stack.")
    example = {3: "ZYX", 4: "ZCYX"}.get(len(shape), "TZCYX")
    raise CartoCellError(
        f"Its axes are unclear: it has shape {shape} and calls them {series.axes}. If it is a "
        f"z-stack, name them in that order with --axes, such as --axes {example}."
    )


def _length(value: Any, unit: Any) -> float | None:
    micrometres = float(value or 0) * _MICROMETRES.get(str(unit).strip().lower(), 0)
    return float(f"{micrometres:.7g}") if 0 < micrometres < math.inf else None


def _imagej(tiff: tifffile.TiffFile) -> tuple[StatedVoxelSize, tuple[str, ...]]:
    metadata, tags = tiff.imagej_metadata or {}, tiff.pages.first.tags
    unit = metadata.get("unit")

    def pixel(tag: str) -> float | None:
        pixels, length = tags.valueof(tag, (0, 0))
        return length / pixels if pixels else None

    return (
        _length(metadata.get("spacing"), metadata.get("zunit", unit)),
        _length(pixel("YResolution"), metadata.get("yunit", unit)),
        _length(pixel("XResolution"), unit),
    ), ()


def _ome(tiff: tifffile.TiffFile, number: int) -> tuple[StatedVoxelSize, tuple[str, ...]]:
    pixels = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")[number]
    z, y, x = (
        _length(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    return (z, y, x), tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def _read(path: Path, number: int, axes: str, time: int, channel: int) -> Array:
    chosen = {"T": time, "C": channel}
    # Slices rather than indices, so that every axis keeps its place until the end.
    window = [slice(chosen[a], chosen[a] + 1) if a in chosen else slice(None) for a in axes]
    with _opened(path) as tiff:
        series = tiff.series[number]
        if series.dataoffset is not None and not series.is_multifile:
            voxels = np.array(series.asarray(out="memmap")[*window])
        else:
            voxels = _read_pages(series, window)
    others = [axes.index(axis) for axis in axes if axis in chosen]
    stack = voxels.transpose(*others, *(axes.index(axis) for axis in "ZYX"))
    return np.ascontiguousarray(stack[(0,) * len(others)], stack.dtype.newbyteorder("="))


def _read_pages(series: tifffile.TiffPageSeries, window: list[slice]) -> Array:
    page_size = series.keyframe.size
    outer = next(n for n in range(series.ndim) if math.prod(series.shape[n:]) == page_size)
    ranges = [range(size)[side] for size, side in zip(series.shape, window, strict=True)]
    keys = [
        int(np.ravel_multi_index(i, series.shape[:outer])) if i else 0
        for i in product(*ranges[:outer])
    ]
    pages = series.asarray(key=keys).reshape(-1, *series.shape[outer:])
    return np.asarray(pages[:, *window[outer:]].reshape([len(kept) for kept in ranges]))
