"""OME-Zarr 0.4 and 0.5: single images, plates, and bioformats2raw's series."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cartocell_bmz.grid import Array
from cartocell_bmz.io.acquisition import hours_from_interval
from cartocell_bmz.io.source import (
    Source,
    counted,
    damage_reported,
    micrometres,
    one_name_each,
    top_of,
)

_KINDS = {"time": "t", "channel": "c"}


def zarr_sources(path: Path) -> list[Source]:
    """List a store's stacks, at their finest resolution."""
    with damage_reported("an OME-Zarr folder"), warnings.catch_warnings():
        # bioformats2raw keeps an XML file beside the arrays.
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        images = list(_images(zarr.open_group(path, mode="r")))
        if not images:
            raise ValueError("it describes no image")
        return [
            source
            for index, position in counted(len(images))
            for source in _sources(path, *images[index], position)
        ]


def _images(group: zarr.Group) -> Iterator[tuple[zarr.Group, Any]]:
    attributes: Any = dict(group.attrs)
    attributes = attributes.get("ome", attributes)
    if "multiscales" in attributes:
        yield group, attributes
        return
    for name, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        if name != "labels":
            yield from _images(child)


def _sources(path: Path, group: zarr.Group, attributes: Any, position: int) -> list[Source]:
    pyramid = attributes["multiscales"][0]
    finest = pyramid["datasets"][0]
    array: Any = group[finest["path"]]
    axes = [_KINDS.get(axis.get("type"), axis["name"].lower()) for axis in pyramid["axes"]]
    if not set(axes) <= set("tczyx"):
        raise ValueError(f"its axes are {', '.join(axes)}")
    moves = finest.get("coordinateTransformations", []) + pyramid.get(
        "coordinateTransformations", []
    )
    scales = [move["scale"] for move in moves if move["type"] == "scale"]
    steps = dict(zip(axes, np.prod(scales, axis=0) if scales else [0] * len(axes), strict=True))
    units = {axis: given.get("unit") for axis, given in zip(axes, pyramid["axes"], strict=True)}
    z, y, x = (micrometres(abs(steps.get(axis, 0)), units.get(axis)) for axis in "zyx")
    sizes = dict.fromkeys("tczyx", 1) | dict(zip(axes, array.shape, strict=True))
    names = tuple(str(c.get("label", "")) for c in attributes.get("omero", {}).get("channels", []))
    return [
        Source(
            path=path,
            shape=(sizes["z"], sizes["y"], sizes["x"]),
            dtype=array.dtype,
            stated_voxel_size=(z, y, x),
            channel_names=one_name_each(names, sizes["c"]),
            read_channel=partial(_read, path, array.path, "".join(axes), step),
            position=position,
            position_name=group.path,
            time=time,
            time_h=hours_from_interval(step, steps.get("t"), units.get("t")),
            # A positive step is what converters write whatever the stage did, so it says nothing.
            top=top_of(min(steps.get("z", 0), 0)),
        )
        for step, time in counted(sizes["t"])
    ]


def _read(path: Path, inner: str, axes: str, step: int, channel: int) -> Array:
    with damage_reported("an OME-Zarr folder"):
        chosen = {"t": step, "c": channel}
        stored = zarr.open_array(path, path=inner, mode="r")
        # A chunk that is lost must read as black, whatever value the store would fill it with.
        array: Any = zarr.Array(
            zarr.AsyncArray(replace(stored.metadata, fill_value=0), stored.store_path)
        )
        voxels = np.asarray(array[tuple(chosen.get(axis, slice(None)) for axis in axes)])
    kept = [axis for axis in axes if axis not in chosen]
    stack = voxels.transpose([kept.index(axis) for axis in "zyx" if axis in kept])
    stack = np.expand_dims(stack, [k for k, axis in enumerate("zyx") if axis not in kept])
    return np.ascontiguousarray(stack, stack.dtype.newbyteorder("="))
