"""Simulated examples for training. Every epoch gets tissues that no other has seen."""

import numpy as np

from cartocell_bmz.choices import Kind
from cartocell_bmz.grid import WORKING_VOXEL_SIZE, Array
from cartocell_bmz.segment.prepare import stretch_contrast
from cartocell_bmz.segment.resample import resample_labels
from cartocell_bmz.simulate.cutting import Tissue
from cartocell_bmz.simulate.harsh_microscope import harsh_record
from cartocell_bmz.simulate.harsh_stain import harsh_stain
from cartocell_bmz.simulate.microscope import record
from cartocell_bmz.simulate.smooth import blur, log_uniform, smooth_noise
from cartocell_bmz.simulate.stain import stain
from cartocell_bmz.simulate.tissue import grow_tissue
from cartocell_bmz.simulate.wrong_stain import wrong_stain
from cartocell_bmz.train.truth import Example, Truth

_KINDS: dict[Kind, float] = {
    "cyst": 36,
    "tube": 15,
    "embryo": 12,
    "organoid": 13,
    "small-lumen": 5,
    "embryoid": 6,
    "egg-chamber": 15,
    "mixed-sizes": 5,
    "solid": 2,
    "multi-lumen": 3,
    "cells-in-lumen": 3,
    "touching": 2,
    "two-layers": 2,
    "flat-cells": 6,
    "sheet": 2,
}
_LONGEST_SIDE = 128
_FINEST_GROWN = 1.2
_WRONG_STAIN_SHARE = 0.1
_EMPTY_SHARE = 0.05


def simulated_examples(seed: tuple[int, ...], renderings: int) -> list[Example]:
    """Grow one tissue and image it several times, from random numbers that `simulate` lacks."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[1]))
    shares = np.array(list(_KINDS.values()))
    kind = list(_KINDS)[rng.choice(len(shares), p=shares / shares.sum())]
    tissue = _at_some_scale(rng, kind)
    truth = Truth.of(tissue.cells, tissue.lumens)
    return [_imaged(rng, tissue, truth) for _ in range(renderings)]


def _at_some_scale(rng: np.random.Generator, kind: Kind) -> Tissue:
    """Most are near the model's scale. The rest teach it to tell how far off a scale is."""
    scale = rng.lognormal(0, 0.13) if rng.random() < 0.8 else log_uniform(rng, 0.3, 3)
    if kind == "egg-chamber":
        scale *= rng.uniform(1.1, 1.6)
    z, y, x = (step / min(scale, _FINEST_GROWN) for step in WORKING_VOXEL_SIZE)
    grown = grow_tissue(rng, kind, (z, y, x), irregular=rng.random() < 0.5)
    zoom = max(scale / _FINEST_GROWN, 1)
    labels = _cropped(rng, np.where(grown.lumens > 0, 1, grown.cells + (grown.cells > 0)), zoom)
    labels = resample_labels(labels, [round(side * zoom) for side in labels.shape])
    return Tissue(labels - (labels > 0).astype(labels.dtype), labels == 1, WORKING_VOXEL_SIZE)


def _cropped(rng: np.random.Generator, labels: Array, zoom: float) -> Array:
    """Cut a large tissue down, and now and then end the stack at the tissue or within it."""
    where = np.argwhere(labels[::2, ::2, ::2] > 1) * 2
    centre, longest, box = rng.choice(where), int(_LONGEST_SIDE / zoom), []
    for axis, size in enumerate(labels.shape):
        low, high = 0, size
        if rng.random() < (0.25 if axis == 0 else 0.08):
            first, last = where[:, axis].min(), where[:, axis].max()
            cuts = rng.choice([0.05, 0.3]) * (last - first) * rng.uniform(-0.5, 1, 2)
            low, high = max(int(first + cuts[0]), 0), min(int(last - cuts[1]) + 2, size)
        start = max(low, min(centre[axis] - longest // 2, high - longest))
        box.append(slice(start, min(start + longest, high)))
    return labels[*box]


def _imaged(rng: np.random.Generator, tissue: Tissue, truth: Truth) -> Example:
    depth, kind = truth.depth / np.float32(255), rng.random()
    is_unfamiliar = kind < _WRONG_STAIN_SHARE
    if is_unfamiliar:
        dye = wrong_stain(rng, tissue, depth)
    elif kind < _WRONG_STAIN_SHARE + _EMPTY_SHARE:
        shading = smooth_noise(rng, depth.shape, rng.uniform(8, 30), WORKING_VOXEL_SIZE)
        dye = np.exp(rng.uniform(0, 0.4) * rng.integers(2) * shading)
        if rng.random() < 0.6:
            # A few photons, smoothed, make clouds that look much like cells.
            photons = rng.poisson(dye * log_uniform(rng, 0.02, 0.5)).astype(np.float32)
            dye = blur(photons, [rng.uniform(0.6, 2)] * 3, WORKING_VOXEL_SIZE)
        truth = Truth.of(0 * tissue.cells, 0 * tissue.cells)
    else:
        dye = harsh_stain(rng, tissue, depth) if rng.random() < 0.6 else stain(rng, tissue)
    dye = dye.astype(np.float32)
    if rng.random() < 0.65:
        image = harsh_record(rng, dye, tissue.cells > 0, WORKING_VOXEL_SIZE)
    else:
        image = record(rng, dye, WORKING_VOXEL_SIZE)
    return Example(stretch_contrast(image).astype(np.float16), truth, "simulation", is_unfamiliar)
