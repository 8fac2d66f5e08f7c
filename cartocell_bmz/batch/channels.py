"""Making sure, before any work, that the outline channels mean the same in every file."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from cartocell_bmz.batch.task import Task
from cartocell_bmz.errors import CartoCellError, UsageError, listed
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.io.source import Source
from cartocell_bmz.segment.prepare import stretch_contrast

_THUMBNAIL_SIDE = 600
_MOST_LAYOUTS_SHOWN = 5


def check_channels(tasks: Sequence[Task], given: Sequence[str | int], output: Path) -> None:
    """Stop if a stack's outline channel is not named, or a number in `given` is not one thing."""
    layouts: dict[tuple[str, ...], Task] = {}
    for task in tasks:
        source, settings = task.job.source, task.record.settings
        if len(source.channel_names) > 1 and not task.has_own_channels:
            with suppress(CartoCellError):
                source.check_size()
                source.voxel_size(settings.voxel_size, force=settings.force_voxel_size)
                layouts.setdefault(source.channel_names, task)
    if layouts and not given:
        shown = list(layouts.values())[:_MOST_LAYOUTS_SHOWN]
        for task in shown:
            with suppress(CartoCellError):
                _save_thumbnails(
                    task.job.source, output / "figures" / "channels", task.record.image
                )
        lines = [f"  {task.job.source.path}: {task.job.source.channel_list}" for task in shown]
        raise UsageError(
            "\n".join(["There are several channels:", *lines])
            + f"\nLook at the pictures in {output / 'figures' / 'channels'}, and give "
            "--channel once "
            "for each that shows cell outlines."
        )
    for number in (int(channel) for channel in given if str(channel).strip().isdecimal()):
        named = {
            names[number - 1].casefold(): task
            for names, task in layouts.items()
            if 0 < number <= len(names)
        }
        named.pop("", None)
        if len(named) > 1:
            meanings = (
                f"'{t.job.source.channel_names[number - 1]}' in {t.job.source.path}"
                for t in named.values()
            )
            raise UsageError(
                f"Channel {number} is {listed(meanings, 5)}. Give --channel by name, or a "
                "`channel` "
                "column in the sample sheet."
            )


def _save_thumbnails(source: Source, folder: Path, image: str) -> None:
    """Save each channel's brightest plane, in which outlines show better than in a projection."""
    for index in range(len(source.channel_names)):
        stack = source.read_channel(index)
        plane = np.nan_to_num(
            stack[int(np.argmax([plane.std() for plane in stack]))].astype(np.float32)
        )
        picture, file = (
            Image.fromarray((stretch_contrast(plane) ** 0.7 * 255).astype(np.uint8)),
            io.BytesIO(),
        )
        picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        picture.save(file, "PNG")
        write_bytes(folder / f"{image}_channel{index + 1}.png", file.getvalue())
