"""Memory, time and seams of a confluent field: python benchmarks/large_tissue.py.

It runs `predict --monolayer top --nuclei` on a folded sheet of 2048 x 2048 x 40, and on a tenth of
its area. Then it segments the field in one piece, in far more memory, and compares the cells.
Linux only.
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import COMMAND, timed

from cartocell_bmz.io.labels import encode_ome_stack, read_ids
from cartocell_bmz.segment import crops
from cartocell_bmz.segment.model import load_model
from cartocell_bmz.segment.pipeline import find_cells
from cartocell_bmz.simulate.prisms import prisms
from cartocell_bmz.stats.matching import match_labels

SLICES, Z_STEP, PATCH = 40, 0.7, 216


def confluent_field(side, voxel_size, seed):
    """Give (outlines and nuclei, z, y, x): copies of one patch, each with noise of its own."""
    sheet = prisms(seed, "folded", (PATCH, PATCH), voxel_size, margin_um=3.7)
    stained = sheet.stained(seed)
    patch = stained.image.to_numpy()[:2, :SLICES]
    copies = math.ceil(side / PATCH)
    field = np.tile(patch.astype(np.uint16), (1, 1, copies, copies))[..., :side, :side].copy()
    rng = np.random.default_rng(seed)
    for plane in field.reshape(-1, side, side):
        plane += rng.integers(1, 4, plane.shape, np.uint16)
    return field


def predict(field, voxel_size, folder):
    """Run the command, and give its time and its peak memory."""
    folder.mkdir()
    stack = folder / "field.ome.tif"
    stack.write_bytes(encode_ome_stack(field, voxel_size, ["outlines", "nuclei"]))
    options = ["--monolayer", "top", "--channel", "outlines", "--nuclei", "nuclei"]
    run = timed(*COMMAND, "predict", stack, "-o", folder / "results", *options)
    cells = pd.read_csv(folder / "results" / "cells.csv")
    print(
        f"{field.shape[-1]} pixels wide: {run}, "
        f"{len(cells)} cells, {cells['height_um'].median():.2f} µm high (truly 10)",
        flush=True,
    )
    return run


def compare_with_one_piece(field, voxel_size, results):
    """Match the saved cells with those from the whole field at once."""
    crops.LARGEST_WHOLE_CROP = math.inf
    whole = find_cells(field[:1], voxel_size, load_model(), None, nuclei=field[1]).cells
    (saved,) = (results / "labels").glob("*.tif")
    for iou, matching in match_labels(whole, read_ids(saved), (0.5, 0.9)).items():
        print(f"Against one piece, at IoU {iou}: F1 {matching.f1:.4f}, {matching}")


def main():
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--pixel", type=float, default=0.325, help="in µm")
    parser.add_argument("--seed", type=int, default=50_000)
    arguments = parser.parse_args()
    voxel_size = (Z_STEP, arguments.pixel, arguments.pixel)
    field = confluent_field(arguments.side, voxel_size, arguments.seed)
    tenth = round(arguments.side / 10**0.5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = predict(field[..., :tenth, :tenth], voxel_size, folder / "small").seconds
        large = predict(field, voxel_size, folder / "large").seconds
        print(f"Ten times the area takes {large / small:.1f} times as long.", flush=True)
        compare_with_one_piece(field, voxel_size, folder / "large" / "results")


if __name__ == "__main__":
    main()
