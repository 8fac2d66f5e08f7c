"""BiaPy's own 3D instance workflow, in its own environment: python biapy_workflow.py FOLDER.

FOLDER holds `x/` with one stack, and `network.pth`. BiaPy's present ResUNet cannot load the paper's
weights, so the network that it builds is swapped for the paper's. It prints its seconds as JSON.
"""

import json
import sys
import time
from pathlib import Path

import torch

# torchvision's compiled operators do not load beside a CPU build of torch. None is used.
try:
    import torchvision  # noqa: F401
except RuntimeError:
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")

import numpy as np
import tifffile
from biapy import BiaPy
from biapy.engine import base_workflow
from yacs.config import CfgNode


class Timed(torch.nn.Module):
    """The network, with a clock."""

    def __init__(self, network):
        super().__init__()
        self.network, self.seconds = network, 0.0

    def forward(self, patches):
        """Give logits."""
        start = time.perf_counter()
        logits = self.network(patches.contiguous())
        self.seconds += time.perf_counter() - start
        return logits


def settings(folder):
    """Give those of the paper's inference, under the names of BiaPy 3.7."""
    watershed = {
        "SEED_CHANNELS": ["F", "C"],
        "SEED_CHANNELS_THRESH": [0.2, 0.2],
        "TOPOGRAPHIC_SURFACE_CHANNEL": "F",
        "GROWTH_MASK_CHANNELS": ["F"],
        "GROWTH_MASK_CHANNELS_THRESH": [0.25],
        "DATA_REMOVE_BEFORE_MW": True,
        "DATA_REMOVE_SMALL_OBJ_BEFORE": 5,
    }
    clip = {"ENABLE": True, "LOWER_PERC": 0.15, "UPPER_PERC": 99.85}
    return {
        "PROBLEM": {
            "TYPE": "INSTANCE_SEG",
            "NDIM": "3D",
            "INSTANCE_SEG": {"DATA_CHANNELS": ["F", "C", "M"], "WATERSHED": watershed},
        },
        "DATA": {
            "PATCH_SIZE": (80, 80, 80, 1),
            "NORMALIZATION": {"TYPE": "scale_range", "PERC_CLIP": clip},
            "TEST": {"PATH": str(folder / "x"), "LOAD_GT": False, "PADDING": (16, 16, 16)},
        },
        "MODEL": {
            "ARCHITECTURE": "resunet",
            "FEATURE_MAPS": [52, 68, 84],
            "DROPOUT_VALUES": [0.1] * 3,
            "CONV_LAYERS": [2] * 3,
            "Z_DOWN": [1, 1],
            "YX_DOWN": [2, 2],
            "LOAD_CHECKPOINT": True,
        },
        "PATHS": {"CHECKPOINT_FILE": str(folder / "network.pth")},
        "TRAIN": {"ENABLE": False, "BATCH_SIZE": 1},
        "TEST": {"ENABLE": True, "POST_PROCESSING": {"VORONOI_ON_MASK": True}},
    }


def main(folder):
    """Time the workflow, less its start."""
    network, build = Timed(torch.jit.load(folder / "network.pth")), base_workflow.build_model
    base_workflow.build_model = lambda *given: (network, *build(*given)[1:])
    base_workflow.load_model_checkpoint = lambda just_extract_checkpoint_info=False, **_: (
        (CfgNode(), None) if just_extract_checkpoint_info else (0, "")
    )
    job = BiaPy(settings(folder), str(folder / "out"), "job", save_files=True)
    start = time.perf_counter()
    job.test()
    stages = {"network": network.seconds, "the rest": time.perf_counter() - start - network.seconds}
    labels = tifffile.imread(next((folder / "out").rglob("*instances*/*.tif")))
    result = {"stages": stages, "cells": len(np.unique(labels)) - 1}
    sys.__stdout__.write(f"{json.dumps(result)}\n")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    finally:
        # BiaPy sends errors to its log.
        sys.stderr = sys.__stderr__
