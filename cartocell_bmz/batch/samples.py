"""Which row of the sample sheet each image has, and what that row sets."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from cartocell_bmz.batch.names import folded
from cartocell_bmz.batch.records import Planned
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.images import is_image, stem_of
from cartocell_bmz.io.sheet import Sheet, SheetRow
from cartocell_bmz.polarity.roles import parse_roles

VOXEL_COLUMNS = ("voxel_z_um", "voxel_y_um", "voxel_x_um")
SETTING_COLUMNS = ("file", "position", "channel", "top", *VOXEL_COLUMNS)


def match_rows(sheet: Sheet, images: Sequence[Planned]) -> dict[str, SheetRow]:
    """Give each image its row, or list the rows and the images that have no partner."""
    by_name: defaultdict[str, list[Planned]] = defaultdict(list)
    for image in images:
        name = _parts(image.source)[-1]
        for key in {name, stem_of(Path(name)), name.rpartition(".")[0]}:
            by_name[key].append(image)
    by_image_name = {folded(image.image): image for image in images}

    chosen: dict[str, tuple[int, SheetRow]] = {}
    unused = []
    for row in sheet.rows:
        found = _images_of(sheet, row, by_name, by_image_name)
        if not found:
            unused.append(
                f"{row.values['file']} {row.values.get('position', '')}".strip()
                + f" (line {row.line})"
            )
        for image in found:
            # A row for one position wins over a row for its whole file.
            rival_count, rival = chosen.setdefault(image.image, (len(found), row))
            if len(found) < rival_count:
                chosen[image.image] = len(found), row
            elif len(found) == rival_count and rival.values | {"file": ""} != row.values | {
                "file": ""
            }:
                raise UsageError(
                    f"{sheet.origin}: lines {rival.line} and {row.line} both describe "
                    f"{image.image}, and they differ. Keep one."
                )
    problems = []
    if unused:
        problems.append(f"It names files that are not among the inputs: {listed(unused)}.")
    if left_out := [image.image for image in images if image.image not in chosen]:
        problems.append(f"It has no row for: {listed(left_out)}.")
    if problems:
        raise UsageError(f"{sheet.origin} does not fit the images. {' '.join(problems)}")
    return {image: row for image, (_, row) in chosen.items()}


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(folded(path).replace("\\", "/")).parts or ("",)


def _images_of(
    sheet: Sheet,
    row: SheetRow,
    by_name: dict[str, list[Planned]],
    by_image_name: dict[str, Planned],
) -> list[Planned]:
    *folders, name = _parts(row.values["file"])
    found = by_name.get(name) or (
        by_name.get(stem_of(Path(name))) if is_image(Path(name)) else None
    )
    if not found:
        return [by_image_name[name]] if name in by_image_name else []

    def shared_folders(image: Planned) -> int:
        pairs = zip(reversed(folders), reversed(_parts(image.source)[:-1]), strict=False)
        return next((n for n, (a, b) in enumerate(pairs) if a != b), len(folders))

    # The sheet may come from another computer, so only the end of its path need agree. If
    # its rows are told apart by their folders, at least the last folder must.
    most = max(map(shared_folders, found))
    if (
        folders
        and not most
        and len({_parts(other.values["file"])[:-1] for other in sheet.rows} - {()}) > 1
    ):
        return []
    found = [image for image in found if shared_folders(image) == most]
    if len(files := sorted({image.source for image in found})) > 1:
        raise UsageError(
            f"{sheet.origin}, line {row.line}: '{row.values['file']}' could be any of "
            f"{listed(files)}. Add its folder or its suffix."
        )
    position = folded(row.values.get("position", ""))
    if not position or not any(image.position for image in found):
        return found
    numbered = [i for i in found if re.fullmatch(rf"[ps]?0*{i.position}", position)]
    return numbered or [image for image in found if folded(image.position_name) == position]


def row_settings(sheet: Sheet, row: SheetRow) -> dict[str, Any]:
    """Give the settings that a row replaces for its own images."""
    where, settings = f"{sheet.origin}, line {row.line}", dict[str, Any]()
    sizes = [row.values.get(column, "") for column in VOXEL_COLUMNS]
    if any(sizes):
        numbers = [
            re.fullmatch(r"(\d*[.,]?\d+(?:e-?\d+)?) *(?:[µμu]m)?", size, re.I) for size in sizes
        ]
        steps = [float(number[1].replace(",", ".")) if number else 0 for number in numbers]
        if not all(steps):
            raise UsageError(
                f"{where}: {listed(VOXEL_COLUMNS)} must all be numbers above 0, not {sizes}."
            )
        settings |= {"voxel_size": tuple(steps), "force_voxel_size": True}
    if channels := row.values.get("channel"):
        if "=" in channels:
            try:
                channels = ",".join(map("=".join, parse_roles([channels]).items()))
            except UsageError as error:
                raise UsageError(f"{where}: {error}") from error
        numbers_only = re.fullmatch(r"[\d\s,;+]+", channels)
        settings["channel"] = tuple(
            filter(None, re.split(r"[\s,;+]" if numbers_only else r" *[,;] *", channels))
        )
    if row.values.get("top", "").casefold() not in ("", "first", "last"):
        raise UsageError(f"{where}: 'top' must be first or last, not '{row.values['top']}'.")
    return settings
