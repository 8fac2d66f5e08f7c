"""What can be wrong with a cyst, and the status that follows."""

from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

BY_USER = "excluded_by_user"
EXCLUDING = {
    BY_USER: "It was excluded in proofreading. `--keep` does not waive that.",
    "duplicate_image": (
        "Another file holds the very same image. Only the first copy is tested, and none if the "
        "copies have different conditions."
    ),
    "odd_cell_size": (
        "Its image's cells are implausibly large or small, or far from those of the other images. "
        "The voxel size is probably wrong."
    ),
    "unfamiliar_image": (
        "The image does not look like a stain of cell outlines, or most of its cells are doubtful."
    ),
    "too_few_cells": "Fewer than 4 cells: a single cell, a clump or debris.",
    "cut_by_edge": (
        "The edge of the stack, or a part that was not imaged, cuts its lumen open or may have "
        "taken over 5% of its cells' volume."
    ),
    "open_wall": "It is hollow, but its wall has a hole, so inside and outside are one.",
    "no_lumen": "It is solid.",
    "several_lumens": "It has more than one lumen.",
    "second_layer": "Over 4 cells, and over 5% of all, lack an apical or a basal face.",
    "tube": "It is over 2.5 times as long as it is wide.",
}
OF_THE_FILE = ("duplicate_image", "odd_cell_size")
"""`--keep all` is for unusual tissue, so these are waived only by name."""
DOUBTFUL = {
    "uncertain_lumen": (
        "A space in it could be either a cell or a lumen, so its number of lumens may be wrong."
    ),
    "doubtful_cells": "Some cell has a confidence under 0.5.",
    "grazes_edge": (
        "It only grazes the edge of the stack, or a part that was not imaged. Its volume is at "
        "most 5% too low; see `edge_loss_bound`."
    ),
    "channel_not_imaged": "One channel lacks data in part of it, so its columns are empty.",
    "missing_face": "Some cell lacks an apical or a basal face.",
    "cells_in_lumen": "Some cell has no basal face, and the lumen lines over 30% of it.",
    "odd_volume": "Some cell's volume is over 3 scaled MADs, and over 20%, from the median.",
    "speck": "Some label is under 5% of a typical cell.",
    "split_cell": "Some cell is in several pieces.",
    "extra_cavity": "It has a hole smaller than 5% of a cell, which is not counted as a lumen.",
    "touching": "It touches another cyst. Their shared wall counts as basal.",
    "lumen_from_label": "A label was judged to be its lumen.",
}
FLAGS = EXCLUDING | DOUBTFUL
SEPARATOR = ";"
NOT_IN_THE_WALL = ("speck", "cells_in_lumen")
"""Cells with these flags keep their rows, but stay out of their cyst's means and of plots."""


def joined(flags: Iterable[str]) -> str:
    """Write flags as one table cell, the gravest first."""
    return SEPARATOR.join(sorted(set(flags), key=list(FLAGS).index))


def reasons_to_exclude(flags: str, keep: Collection[str] = ()) -> list[str]:
    """List the flags that exclude a cyst, less those that the user chose to keep."""
    waived = set(keep) | (EXCLUDING.keys() - set(OF_THE_FILE) if "all" in keep else set())
    waived.discard(BY_USER)
    return [flag for flag in flags.split(SEPARATOR) if flag in EXCLUDING and flag not in waived]


def statuses(cysts: pd.DataFrame, keep: Collection[str] = ()) -> Any:
    """Give `ok`, `flagged` or `excluded` for each cyst. One that was accepted is not in doubt."""

    def status(flags: str, review: str) -> str:
        if reasons_to_exclude(flags, keep):
            return "excluded"
        return "flagged" if flags and review != "accepted" else "ok"

    return pd.array(list(map(status, cysts["flags"], cysts["review"])), "string")
