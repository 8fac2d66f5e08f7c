import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from cartocell_bmz.core.cavities import walled_in
from cartocell_bmz.measure import blocks, clusters, faces
from cartocell_bmz.measure.image_anatomy import find_anatomy
from cartocell_bmz.measure.pipeline import measure_anatomy
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.measure.stains import Stains
from cartocell_bmz.simulate.prisms import prisms

VOXEL_SIZE = (1.0, 0.9, 0.9)


def folded_sheet():
    cells = prisms(1, "folded", (80, 110), VOXEL_SIZE).cells.copy()
    cells[cells == 40] = 0
    return cells


def hollow_ball():
    """Its lumen is wider than any block, and one cell has a hole to fill."""
    position = (np.moveaxis(np.indices((64, 70, 70)), 0, -1) - [31.5, 34.5, 34.5]) * VOXEL_SIZE
    radius = np.linalg.norm(position, axis=-1)
    centres = np.random.default_rng(0).normal(size=(70, 3))
    centres *= 24 / np.linalg.norm(centres, axis=1, keepdims=True)
    cells = (KDTree(centres).query(position)[1] + 1) * ((radius > 19) & (radius < 29))
    cells.flat[ndimage.distance_transform_cdt(cells == 1).argmax()] = 0
    return cells


@pytest.mark.parametrize(("make", "monolayer"), [(folded_sheet, "top"), (hollow_ball, None)])
def test_blocks_give_the_tables_of_one_piece(make, monolayer, monkeypatch):
    cells = make()
    # The nuclei lie against one wall, and so shine into the next cell.
    widened = (ndimage.maximum_filter, ndimage.minimum_filter)
    is_inner = np.equal(*(widen(cells, 5, origin=(0, 0, 2)) for widen in widened))
    stains = Stains(is_inner & (cells > 0))
    channel = np.random.default_rng(0).poisson(20 + 9 * (cells % 7) + 50 * stains.nuclei)

    def measure(threads=1):
        anatomy = find_anatomy(cells, VOXEL_SIZE, threads=threads)
        settings = MeasureSettings(monolayer=monolayer)
        return anatomy, measure_anatomy(anatomy, [lambda: channel], settings, threads, stains)

    _, whole = measure()
    monkeypatch.setattr(clusters, "MOST_RUNS_IN_ONE_PIECE", 0)
    monkeypatch.setattr(blocks, "RUNS_IN_A_BLOCK", 3000)
    monkeypatch.setattr(faces, "VOXELS_IN_A_BLOCK", 80_000)
    anatomy, joined = measure()
    _, in_threads = measure(threads=3)
    (cluster,) = anatomy.clusters
    assert cluster.cluster.is_large
    assert len(list(blocks.map_blocks(id, cluster, 1))) >= 4
    assert whole.cells["height_um"].count() > 30
    np.testing.assert_array_equal(joined.cell_labels, whole.cell_labels)
    np.testing.assert_array_equal(joined.lumen_labels, whole.lumen_labels)
    for name in ("cysts", "cells", "lumens", "edges"):
        tables = getattr(joined, name), getattr(whole, name)
        pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-6)
        assert getattr(in_threads, name).equals(getattr(joined, name))


def test_walled_in_needs_tissue_on_both_sides_along_two_axes():
    tissue = np.random.default_rng(0).random((7, 8, 9)) < 0.15
    closed = sum(
        (tissue.cumsum(axis) > 0) & (np.flip(np.flip(tissue, axis).cumsum(axis), axis) > 0)
        for axis in range(3)
    )
    np.testing.assert_array_equal(walled_in(tissue), closed >= 2)
