"""A folder of numbered single-plane TIFFs, read as stacks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cartocell_bmz.errors import CartoCellError, listed
from cartocell_bmz.grid import Array
from cartocell_bmz.io.source import Source, counted, unreadable
from cartocell_bmz.io.tiff import tiff_sources

_NUMBER = re.compile(r"([a-z]*)(\d+)")
_ROLES = {"z": "Z", "c": "C", "ch": "C", "w": "C", "t": "T"}


def plane_sources(folder: Path, files: Sequence[Path]) -> list[Source]:
    """List the stacks that a folder's files make up.

    Numbers after `z`, `c`, `ch`, `w` and `t` count planes, channels and times. With no `z`, the
    last other number counts planes. Files that differ in anything else are different stacks.
    """
    stacks: defaultdict[str, dict[tuple[int, int, int], Path]] = defaultdict(dict)
    for path in files:
        name, index = _parsed(path.name.lower())
        if stacks[name].setdefault(index, path) != path:
            raise CartoCellError(
                f"{stacks[name][index].name} and {path.name} have the same number. Remove one."
            )
    sources, names = [], sorted(stacks, key=lambda name: (len(name), name))
    for place, position in counted(len(names)):
        try:
            stack = _stacks(folder, stacks[names[place]], position)
            sources += [
                replace(source, position_name=names[place].split(".")[0]) for source in stack
            ]
        except CartoCellError as error:
            sources.append(unreadable(folder, position, error))
    return sources


def _parsed(name: str) -> tuple[str, tuple[int, int, int]]:
    """Give a file's name less its counters, and its time, channel and plane."""
    numbers = list(_NUMBER.finditer(name))
    counters = {_ROLES[number[1]]: number for number in numbers if number[1] in _ROLES}
    others = [number for number in numbers if number[1] not in _ROLES]
    if "Z" not in counters and others:
        counters["Z"] = others[-1]
    for number in sorted(counters.values(), key=lambda number: -number.start()):
        name = name[: number.start(2)] + name[number.end(2) :]
    time, channel, plane = (int(counters[axis][2]) if axis in counters else 0 for axis in "TCZ")
    return name, (time, channel, plane)


def _stacks(folder: Path, files: dict[tuple[int, int, int], Path], position: int) -> list[Source]:
    times, channels, planes = (sorted(set(numbers)) for numbers in zip(*files, strict=True))
    whole = range(planes[0], min(planes[-1], planes[0] + len(files)) + 1)
    if missing := sorted(
        {z for t in times for c in channels for z in whole if (t, c, z) not in files}
    ):
        raise CartoCellError(
            f"Planes like {min(files.values()).name} lack number {listed(missing, 5)}. "
            "Copy them again."
        )
    first = _plane(min(files.values()))
    colours = len(first.channel_names)
    sources = []
    for step, time in counted(len(times)):
        paths = [[files[times[step], channel, z] for z in whole] for channel in channels]
        stack = replace(
            first,
            path=folder,
            shape=(len(whole), *first.shape[1:]),
            channel_names=("",) * (len(channels) * colours),
            read_channel=partial(_read, paths, colours),
            position=position,
            time=time,
            spread_over=tuple(path for channel in paths for path in channel),
        )
        sources.append(stack)
    return sources


def _plane(path: Path) -> Source:
    try:
        source, *others = tiff_sources(path)
    except CartoCellError as error:
        raise CartoCellError(f"{path.name}: {error}") from error
    if others or source.shape[0] > 1:
        raise CartoCellError(
            f"{path.name} is not a single plane. Leave out --planes for whole stacks."
        )
    return source


def _read(paths: list[list[Path]], colours: int, channel: int) -> Array:
    planes = [_plane(path) for path in paths[channel // colours]]
    if len({(plane.shape, plane.dtype, len(plane.channel_names)) for plane in planes}) > 1:
        raise CartoCellError(
            "Its planes differ in size or bit depth. Keep one stack's planes in a folder."
        )
    return np.concatenate([plane.read_channel(channel % colours) for plane in planes])
