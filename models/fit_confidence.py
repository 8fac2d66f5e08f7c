"""Fit the weights in segment/confidence.py: python models/fit_confidence.py [MODEL].

It segments simulated stacks that no training has seen, and regresses whether each cell is right
on its signs of error.
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import cartocell_bmz as cc
from cartocell_bmz.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.segment.confidence import signs_of_error
from cartocell_bmz.segment.decode import decode_distance
from cartocell_bmz.stats.matching import overlaps
from cartocell_bmz.train.simulated import simulated_examples

TISSUES = 150
RIDGE = 0.3


def judged_cells(model):
    """Yield, stack by stack, each found cell's signs and whether it is right."""
    for number in range(TISSUES):
        (example,) = simulated_examples((0, 2, 0, number), 1)
        sizes = example.truth.cells[example.truth.cells[:, 3] > 0, 3]
        # `predict` rescales whatever lies further from the model's own size.
        if example.is_unfamiliar or not len(sizes) or not 7 < np.median(sizes) < 16:
            continue
        maps = model.probabilities(example.image)
        cells = decode_distance(maps, WORKING_VOXEL_SIZE)
        if cells.any():
            signs = pd.DataFrame(signs_of_error(cells, maps)).iloc[np.unique(cells[cells > 0])]
            yield signs.assign(
                right=overlaps(example.truth.labels, cells).max(axis=0).toarray() >= 0.5
            )


def main():
    """Print the constants."""
    table = pd.concat(judged_cells(cc.load_model(*sys.argv[1:])))
    signs, is_right = table.drop(columns=["right", "unfamiliar"]), table["right"].to_numpy()
    design = signs.assign(intercept=1.0).to_numpy()

    def loss(weights):
        odds = design @ weights
        misfit = -log_expit(np.where(is_right, odds, -odds)).sum()
        slope = design.T @ (expit(odds) - is_right)
        return misfit + RIDGE * weights @ weights / 2, slope + RIDGE * weights

    weights = minimize(loss, np.zeros(design.shape[1]), jac=True).x.round(2).tolist()
    print(f"# {len(table)} cells, {(~is_right).sum()} of them wrong")
    print(f"_INTERCEPT = {weights[-1]}")
    print(f"_WEIGHTS = {dict(zip(signs, weights, strict=False))}")


if __name__ == "__main__":
    main()
