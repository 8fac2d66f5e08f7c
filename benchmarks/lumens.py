"""The scoreboard's balls of cells, by which the count of lumens is scored.

Their seeds fitted nothing and chose no setting.
"""

from itertools import count, islice

import frozen
import numpy as np
import pandas as pd
from scipy import ndimage

import cartocell_bmz as cc

CLASSES = ("none", "one", "several")
BALLS = {
    "Solid, 15 to 20 cells with one buried": ("small-solid", "none", 50),
    "One lumen of 4 to 10 µm": ("small-lumen", "one", 25),
    "One large lumen": ("cyst", "one", 25),
    "Several lumens": ("multi-lumen", "several", 50),
}
"""By name: the kind of tissue, its class, and how many there are."""


def lumen_class(lumen_count):
    """Name the class of a cyst with that many lumens."""
    return CLASSES[min(int(lumen_count), 2)]


def has_buried_cell(cells):
    """Say whether some cell touches no background."""
    on_surface = np.unique(cells[ndimage.binary_dilation(cells == 0)])
    return len(on_surface) < len(np.unique(cells))


def balls_of(kind, wanted_class):
    """Yield the samples of a kind that truly are of that class. A solid one buries a cell."""
    for seed in count(frozen.FIRST_SEED):
        sample = cc.simulate_cyst(seed, kind)
        is_hard = wanted_class != "none" or has_buried_cell(sample.cells.to_numpy())
        if is_hard and lumen_class(sample.lumens.max()) == wanted_class:
            yield sample


def outcomes(model, share=1):
    """Segment the balls with no settings, and give a row for each."""
    rows = []
    for name, (kind, true_class, total) in BALLS.items():
        for sample in islice(balls_of(kind, true_class), int(np.ceil(share * total))):
            found = cc.segment_image(sample.image, model)
            is_right = lumen_class(found.lumen_count) == true_class
            rows.append(
                {
                    "Balls": name,
                    "Right class": is_right,
                    "Right count": found.lumen_count == int(sample.lumens.max()),
                    "Flagged": found.has_uncertain_lumen,
                    "Wrong class, not flagged": not (is_right or found.has_uncertain_lumen),
                }
            )
    return pd.DataFrame(rows)


def summary(model, share=1):
    """Give the scoreboard's rows: one for each kind, and one for all."""
    table = outcomes(model, share)
    groups = [*table.groupby("Balls", sort=False), ("All", table)]
    return [
        {"Balls": name}
        | {column: f"{own[column].sum()}/{len(own)}" for column in own if column != "Balls"}
        for name, own in groups
    ]
