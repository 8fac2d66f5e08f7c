"""Plain TIFF, ImageJ TIFF and OME-TIFF stacks."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from cartocell_bmz.cores import usable_cores
from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array
from cartocell_bmz.io.acquisition import (
    ChannelSettings,
    hours_from_interval,
    hours_from_stamps,
    milliseconds,
    stated_number,
)
from cartocell_bmz.io.source import (
    Source,
    counted,
    damage_reported,
    micrometres,
    one_name_each,
    top_of,
    unreadable,
)

_WORTH_A_THREAD = 2**23
_MOST_COLOURS = 4

_log = logging.getLogger(__name__)


def tiff_sources(path: Path, axes: str | None = None, *, force_axes: bool = False) -> list[Source]:
    """List a file's stacks. `axes`, such as `ZCYX`, is used where the file's own are unclear."""
    with _opened(path) as tiff:
        _check_whole(tiff)
        sources = []
        for index, position in counted(len(tiff.series)):
            series = tiff.series[index]
            try:
                order = _axes(series, axes, force_axes)
            except CartoCellError as error:
                if not position:
                    raise
                sources.append(unreadable(path, position, error))
                continue
            sizes = dict(zip(order, series.shape, strict=True))
            stated = _ome(tiff, index) if series.kind == "ome" else _imagej(tiff)
            hours_at = stated.pop("hours_at")
            names = stated.get("channel_names", ())
            stated["channel_names"] = one_name_each(names, sizes.get("C", 1))
            files = (
                {p.parent.filehandle.path for p in series if p and p.parent} if tiff.is_ome else ()
            )
            for step, time in counted(sizes.get("T", 1)):
                sources.append(
                    Source(
                        path=path,
                        shape=(sizes.get("Z", 1), sizes["Y"], sizes["X"]),
                        dtype=series.dtype,
                        read_channel=partial(_read, path, index, order, step),
                        position=position,
                        time=time,
                        time_h=hours_at(step),
                        spread_over=tuple(sorted(map(Path, files))),
                        **stated,
                    )
                )
        return sources


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF, and fail on damage that tifffile only logs while it gives fewer planes."""
    complaints = BufferingHandler(capacity=10**6)
    logger = logging.getLogger("tifffile")
    logger.addHandler(complaints)
    try:
        with damage_reported("a TIFF"), tifffile.TiffFile(path) as tiff:
            # A stack written plane by plane calls each plane a series.
            if tiff.is_shaped and _is_plane_by_plane(tiff):
                tiff.series = [
                    tifffile.TiffPageSeries(
                        [s.keyframe for s in tiff.series],
                        (len(tiff.series), *tiff.series[0].shape),
                        tiff.series[0].dtype,
                        "IYX",
                    )
                ]
            try:
                yield tiff
            finally:
                for complaint in complaints.buffer:
                    if complaint.levelno >= logging.ERROR:
                        raise ValueError(complaint.getMessage())
    finally:
        logger.removeHandler(complaints)


def _is_plane_by_plane(tiff: tifffile.TiffFile) -> bool:
    kinds = {(series.shape, series.dtype) for series in tiff.series}
    return len(tiff.series) > 1 and len(kinds) == 1 and tiff.series[0].ndim == 2


def _check_whole(tiff: tifffile.TiffFile) -> None:
    if not tiff.series:
        raise ValueError("it holds no image")
    if tiff.is_ome and any(page is None for series in tiff.series for page in series):
        raise ValueError("planes that its OME metadata lists are missing")


def _axes(series: tifffile.TiffPageSeries, given: str | None, force: bool) -> str:
    """Name each dimension as T, C, Z, Y or X."""
    stated, shape = series.axes.replace("S", "C"), series.shape
    fitting = given if given and len(given) == len(shape) else None
    if fitting and force:
        return fitting
    if set("ZYX") <= set(stated) <= set("TCZYX") and len(set(stated)) == len(stated):
        if fitting not in (None, stated):
            _log.warning(
                "%s states the axes %s, so they are used. --force-axes replaces them.",
                series.parent and series.parent.filename,
                stated,
            )
        return stated
    if stated in ("YX", "YXC") or (series.axes == "CYX" and shape[0] <= _MOST_COLOURS):
        return stated
    if fitting:
        return fitting
    # Unnamed pages are planes by every program's convention. So few pages could be colours.
    if stated in ("QYX", "IYX") and shape[0] > _MOST_COLOURS:
        return "ZYX"
    example = {3: "ZYX", 4: "ZCYX"}.get(len(shape), "TZCYX")
    raise CartoCellError(
        f"Its axes are unclear: it has shape {shape} and calls them {series.axes}. If it is a "
        f"z-stack, name them in that order with --axes, such as --axes {example}."
    )


def _imagej(tiff: tifffile.TiffFile) -> dict[str, Any]:
    metadata, tags = tiff.imagej_metadata or {}, tiff.pages.first.tags
    unit = metadata.get("unit")

    def pixel(tag: str) -> float | None:
        pixels, length = tags.valueof(tag, (0, 0))
        return length / pixels if pixels else None

    voxel_size = (
        micrometres(metadata.get("spacing"), metadata.get("zunit", unit)),
        micrometres(pixel("YResolution"), metadata.get("yunit", unit)),
        micrometres(pixel("XResolution"), unit),
    )
    interval, time_unit = metadata.get("finterval"), metadata.get("tunit", "sec")
    return {
        "stated_voxel_size": voxel_size,
        "hours_at": partial(hours_from_interval, interval=interval, unit=time_unit),
    }


def _ome(tiff: tifffile.TiffFile, number: int) -> dict[str, Any]:
    image = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")[number]
    (pixels,) = image.findall("{*}Pixels")
    sizes = [
        (pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm")) for a in "ZYX"
    ]
    heights = {
        p.get("TheZ"): float(p.attrib["PositionZ"])
        for p in pixels.findall("{*}Plane[@PositionZ][@TheT='0']")
    }
    return {
        "stated_voxel_size": tuple(micrometres(*size) for size in sizes),
        "channel_names": tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel")),
        "position_name": image.get("Name", ""),
        "top": top_of(heights["1"] - heights["0"] if {"0", "1"} <= set(heights) else None),
        "channel_settings": _ome_channel_settings(pixels),
        "hours_at": _ome_clock(pixels),
    }


def _ome_channel_settings(pixels: ElementTree.Element) -> tuple[ChannelSettings, ...]:
    settings = []
    for index, channel in enumerate(pixels.findall("{*}Channel")):
        plane = pixels.find(f"{{*}}Plane[@ExposureTime][@TheC='{index}']")
        detector = channel.find("{*}DetectorSettings")
        exposure, amplifier = ({} if e is None else e.attrib for e in (plane, detector))
        settings.append(
            ChannelSettings(
                bit_depth=stated_number(pixels.get("SignificantBits")),
                exposure_ms=milliseconds(
                    exposure.get("ExposureTime"), exposure.get("ExposureTimeUnit", "s")
                ),
                gain=stated_number(amplifier.get("Voltage"))
                or stated_number(amplifier.get("Gain")),
            )
        )
    return tuple(settings)


def _ome_clock(pixels: ElementTree.Element) -> Callable[[int], float | None]:
    """Give each time point's hours by its first plane's stamp, or else by the stated interval."""
    planes = pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    planes.sort(key=lambda plane: int(plane.get("TheT", 0)))
    stamps = [float(plane.attrib["DeltaT"]) for plane in planes]
    if len(set(stamps)) == int(pixels.get("SizeT", 1)):
        return partial(hours_from_stamps, stamps=stamps, unit=planes[0].get("DeltaTUnit", "s"))
    interval, unit = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    return partial(hours_from_interval, interval=interval, unit=unit)


def _read(path: Path, number: int, axes: str, time: int, channel: int) -> Array:
    chosen = {"T": time, "C": channel}
    # Slices rather than indices, so that every axis keeps its place until the end.
    window = [slice(chosen[a], chosen[a] + 1) if a in chosen else slice(None) for a in axes]
    with _opened(path) as tiff:
        series = tiff.series[number]
        if (
            series.keyframe.parent is tiff
            and series.dataoffset is not None
            and not series.is_multifile
        ):
            voxels = np.array(series.asarray(out="memmap")[*window])
        else:
            voxels = _read_pages(series, window)
    others = [axes.index(axis) for axis in axes if axis in chosen]
    stack = voxels.transpose(*others, *(axes.index(axis) for axis in "ZYX" if axis in axes))
    return np.ascontiguousarray(stack.reshape(-1, *stack.shape[-2:]), stack.dtype.newbyteorder("="))


def _read_pages(series: tifffile.TiffPageSeries, window: list[slice]) -> Array:
    page_size = series.keyframe.size
    outer = next(n for n in range(series.ndim) if math.prod(series.shape[n:]) == page_size)
    ranges = [range(size)[side] for size, side in zip(series.shape, window, strict=True)]
    keys = [
        int(np.ravel_multi_index(i, series.shape[:outer])) if i else 0
        for i in product(*ranges[:outer])
    ]
    workers = min(usable_cores(), len(keys) * page_size // _WORTH_A_THREAD + 1)
    pages = series.asarray(key=keys, maxworkers=workers).reshape(-1, *series.shape[outer:])
    return np.asarray(pages[:, *window[outer:]].reshape([len(kept) for kept in ranges]))
