"""Zeiss CZI files. The tiles of a scene are put together by Zeiss's own library."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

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
)

_DTYPES = {"Gray8": np.uint8, "Gray16": np.uint16, "Gray32Float": np.float32}
_READ_AXES = "TZCYX"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from pylibCZIrw import czi
    except ImportError as error:
        raise CartoCellError(
            "Zeiss's CZI library has no build for this computer. Export the file as OME-TIFF."
        ) from error
    with damage_reported("a CZI file"), czi.open_czi(str(path)) as file:
        yield file


def czi_sources(path: Path) -> list[Source]:
    """List a file's stacks: one for each scene and time point."""
    with _opened(path) as file:
        spans = {"T": (0, 1), "Z": (0, 1), "C": (0, 1)} | file.total_bounding_box_no_pyramid
        ranges = {axis: range(*span) for axis, span in spans.items()}
        if raw := [
            axis for axis, span in ranges.items() if axis not in _READ_AXES and len(span) > 1
        ]:
            raise CartoCellError(
                f"It holds unprocessed phases or views ({raw[0]}). Process it in ZEN first."
            )
        if not set(file.pixel_types.values()) <= set(_DTYPES):
            raise CartoCellError("It is a colour or complex image. Export it as OME-TIFF.")
        metadata = ElementTree.fromstring(file.raw_metadata)
        axes = metadata.find("Metadata/Information/Image/Dimensions")
        axes = ElementTree.Element("none") if axes is None else axes
        z, y, x = (
            metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value") for a in "ZYX"
        )
        names = [channel.get("Name", "") for channel in axes.findall("Channels/Channel")]
        scene_names = {
            scene.get("Index"): scene.get("Name", "") for scene in axes.findall("S/Scenes/Scene")
        }
        scenes = list(file.scenes_bounding_rectangle_no_pyramid.items())
        scenes = scenes or [(None, file.total_bounding_rectangle_no_pyramid)]
        dtype = np.result_type(*(_DTYPES[kind] for kind in file.pixel_types.values()))
        return [
            Source(
                path=path,
                shape=(len(ranges["Z"]), scenes[index][1].h, scenes[index][1].w),
                dtype=dtype,
                stated_voxel_size=(micrometres(z, "m"), micrometres(y, "m"), micrometres(x, "m")),
                channel_names=one_name_each(names, len(ranges["C"])),
                read_channel=partial(
                    _read, path, scenes[index][0], tuple(scenes[index][1]), ranges, step
                ),
                position=position,
                position_name=scene_names.get(str(scenes[index][0]), ""),
                time=time,
                time_h=_hours(axes, step),
                channel_settings=tuple(map(_settings, axes.findall("Channels/Channel"))),
                top=top_of(_rise(axes)),
            )
            for index, position in counted(len(scenes))
            for step, time in counted(len(ranges["T"]))
        ]


def _hours(axes: ElementTree.Element, step: int) -> float | None:
    if offsets := axes.findtext("T/Positions/List/Offsets"):
        return hours_from_stamps(step, [float(offset) for offset in offsets.split()], "s")
    return hours_from_interval(step, axes.findtext("T/Positions/Interval/Increment"), "s")


def _settings(channel: ElementTree.Element) -> ChannelSettings:
    gains = (
        stated_number(channel.findtext(f"DetectorSettings/{name}"))
        for name in ("Voltage", "Gain", "EMGain")
    )
    return ChannelSettings(
        bit_depth=stated_number(channel.findtext("ComponentBitCount")),
        exposure_ms=milliseconds(channel.findtext("ExposureTime"), "ns"),
        gain=next(filter(None, gains), None),
        light_power=stated_number(channel.findtext("LightSourcesSettings/*/Intensity")),
    )


def _rise(axes: ElementTree.Element) -> float:
    offsets = axes.findtext("Z/Positions/List/Offsets", "0").split()
    return float(
        axes.findtext("Z/Positions/Interval/Increment") or float(offsets[-1]) - float(offsets[0])
    )


def _read(
    path: Path,
    scene: int | None,
    box: tuple[int, ...],
    ranges: dict[str, range],
    step: int,
    channel: int,
) -> Array:
    with _opened(path) as file:
        present = file.total_bounding_box_no_pyramid
        planes = []
        for z in ranges["Z"]:
            plane = {"T": ranges["T"][step], "Z": z, "C": ranges["C"][channel]}
            plane = {axis: index for axis, index in plane.items() if axis in present}
            planes.append(file.read(roi=box, plane=plane, scene=scene)[..., 0])
        # The library gives black for planes and tiles that were never taken.
        return np.stack(planes)
