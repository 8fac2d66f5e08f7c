"""The paper's recipe, written plainly: python benchmarks/paper_recipe.py IMAGE MODEL.zip.

The authors' network in float32 torch, on 80-voxel patches with a margin of 16, then watershed and
Voronoi filling. It prints its stages' seconds as JSON, and saves nothing.
"""

import json
import sys
import time
from itertools import product

import numpy as np
import tifffile
import torch

from cartocell_bmz.core.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.segment.decode_paper import decode_paper
from cartocell_bmz.segment.model import open_package
from cartocell_bmz.segment.prepare import stretch_contrast
from cartocell_bmz.train.cysts.networks import PaperUNet, for_inference
from cartocell_bmz.train.cysts.start_model import read_network_weights

PATCH, MARGIN = 80, 16
KEPT = PATCH - 2 * MARGIN


def patch_corners(shape):
    """List where the kept middles of the patches start."""
    starts = ([min(at, side - KEPT) for at in range(0, side, KEPT)] for side in shape)
    return list(product(*starts))


def predict_maps(stack, network):
    """Run patch after patch, and keep the middle of each."""
    padded = np.pad(stack, MARGIN, "reflect")
    maps = np.zeros((3, *stack.shape), np.float32)
    for corner in patch_corners(stack.shape):
        patch = torch.from_numpy(padded[*(slice(at, at + PATCH) for at in corner)].copy())
        with torch.inference_mode():
            output = network(patch[None, None])[0, :, *[slice(MARGIN, -MARGIN)] * 3]
        maps[:, *(slice(at, at + KEPT) for at in corner)] = output.numpy()
    return dict(zip(("interior", "contour", "region"), maps, strict=True))


def main(image, package):
    """Segment one stack that is on the paper's grid."""
    network = PaperUNet()
    network.load_state_dict(read_network_weights(open_package(package))[1])
    network = for_inference(network)
    times = [time.perf_counter()]
    stack = stretch_contrast(tifffile.imread(image))
    times.append(time.perf_counter())
    maps = predict_maps(stack, network)
    times.append(time.perf_counter())
    cells = decode_paper(maps, WORKING_VOXEL_SIZE)
    times.append(time.perf_counter())
    stages = dict(zip(("reading", "network", "decoding"), np.diff(times), strict=True))
    print(json.dumps({"stages": stages, "cells": len(np.unique(cells)) - 1}))


if __name__ == "__main__":
    main(*sys.argv[1:])
