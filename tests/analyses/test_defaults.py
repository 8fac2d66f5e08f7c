"""What is assumed when an option is left out, and how the user is told."""

import numpy as np
import phantoms
import pytest
from made_up_experiments import GRID, shell, stains, table, words, write

import cartocell_bmz as cc

pytestmark = pytest.mark.usefixtures("no_figures")

BY_NAME = "{condition}_{replicate}"


@pytest.mark.parametrize(
    ("other", "control"),
    [("BMP4", "WT"), ("BMP4", "DMSO"), ("DMSO", "Untreated"), ("Ethanol", "Agar")],
)
def test_effects_are_stated_against_the_likeliest_control_or_the_first(tmp_path, other, control):
    for seed, name in enumerate([other, control]):
        write(tmp_path / "in" / f"{name}_1.tif", shell(seed=seed))
    cc.measure_files(tmp_path / "in", tmp_path / "out", cc.Settings(pattern=BY_NAME))
    assert f"{other} is compared with {control}" in words(tmp_path / "out")
    cc.rebuild_report(tmp_path / "out", control=other)
    assert f"{control} is compared with {other}" in words(tmp_path / "out")


def test_the_report_says_that_it_paired_the_cultures_and_assumed_the_top(tmp_path):
    at = phantoms.positions(21, GRID)
    for seed, name in enumerate(["a_1", "a_2", "a_3", "b_1", "b_2", "b_3"]):
        cells = phantoms.cones(at, phantoms.spiral(30, seed), 5, 15).astype(np.uint16)
        # A lumen that lies off the centre makes the cells taller at one end.
        z, y, x = np.indices(cells.shape) - len(cells) // 2
        cells[(z - (3 if "a" in name else -3)) ** 2 + y**2 + x**2 < (9 + seed / 20) ** 2] = 0
        write(tmp_path / "in" / f"{name}.tif", cells)
    out = tmp_path / "out"
    cc.measure_files(tmp_path / "in", out, cc.Settings(pattern=BY_NAME))
    assert "They are paired by their names" in words(out)
    assert "gradients have the opposite sign" in words(out)
    cc.rebuild_report(out, top="last", unpaired=True)
    assert "paired by their names" not in words(out)
    assert "opposite sign" not in words(out)


def test_measuring_results_again_without_their_images_says_what_is_lost(tmp_path, cli):
    cells = shell()
    write(tmp_path / "labels" / "a.tif", cells)
    write(tmp_path / "raw" / "a.tif", stains(cells), "CZYX")
    images = "--images", tmp_path / "raw"
    cli("measure", tmp_path / "labels", *images, "-o", tmp_path / "first")
    assert "no intensities" in cli("measure", tmp_path / "first", "-o", tmp_path / "bare").text
    said = cli("measure", tmp_path / "first", *images, "-o", tmp_path / "whole").text
    assert "no intensities" not in said
    assert "ch2_mean_intensity" in table(tmp_path / "whole", "cells")
