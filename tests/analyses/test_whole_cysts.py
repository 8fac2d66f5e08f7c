"""Images too coarse for cells, from the file to the report."""

import numpy as np
import pandas as pd
import pytest
import real_data
import tifffile
from made_up_experiments import coarse_cyst, words, write
from scipy import ndimage

import cartocell_bmz as cc
from cartocell_bmz.analyses.cysts.whole_cysts import is_measured_whole
from cartocell_bmz.core.resampling import resample_image
from cartocell_bmz.measure.whole_cysts import WholeCysts, measure_whole_cysts
from cartocell_bmz.segment.whole_cysts.pipeline import find_whole_cysts

pytestmark = pytest.mark.usefixtures("no_figures")

VOXEL = (4.0, 4.0, 4.0)
HOLLOW = [((60, 50, 50), 30, 19)]
FIELD = [
    *HOLLOW,
    ((60, 50, 140), 25, 0),
    ((60, 150, 50), 30, 19),
    ((60, 150, 106), 28, 17),
    ((60, 150, 228), 30, 19),
]
"""Centre, radius and lumen's radius in µm: hollow, solid, two that touch, and one that is cut."""


def ball(radius):
    return 4 / 3 * np.pi * radius**3


def distances(centre, shape, step):
    z, y, x = np.ogrid[*(slice(side) for side in shape)]
    return np.sqrt(sum(((a + 0.5) * step - c) ** 2 for a, c in zip((z, y, x), centre, strict=True)))


def picture(cysts, shape=(30, 50, 60), seed=0, more_lumens=()):
    """Draw evenly stained walls between two membranes, the inner one brighter, in 4 µm voxels."""
    fine = [2 * side for side in shape]
    dye = np.zeros(fine, np.float32)
    for centre, radius, lumen in cysts:
        r = distances(centre, fine, 2)
        dye += 0.35 * ((r < radius) & (r >= lumen)) + 0.4 * np.exp(-((r - radius) ** 2) / 2)
        dye += 0.9 * np.exp(-((r - lumen) ** 2) / 2) * (lumen > 0)
    for centre, lumen in more_lumens:
        r = distances(centre, fine, 2)
        dye = dye * (r >= lumen) + 0.9 * np.exp(-((r - lumen) ** 2) / 2)
    light = resample_image(ndimage.gaussian_filter(dye, (1, 0.5, 0.5)), shape)
    return np.random.default_rng(seed).poisson(400 * light + 30).astype(np.uint16)


def cyst_at(cysts, centre):
    places = cysts[[f"centroid_{axis}_um" for axis in "zyx"]].to_numpy()
    return cysts.iloc[np.linalg.norm(places - centre, axis=1).argmin()]


@pytest.mark.parametrize(
    ("options", "voxel_size", "is_whole"),
    [
        ({}, (2, 0.26, 0.26), False),
        ({}, (5, 0.62, 0.62), False),
        ({}, (2.5, 2.5, 2.5), False),
        ({}, (3, 3, 3), True),
        ({}, (10, 0.65, 0.65), True),
        ({"cell_size": 25}, (3, 3, 3), False),
        ({"cell_size": 6}, (2, 2, 2), True),
        ({"measure_as": "cells"}, (4, 4, 4), False),
        ({"measure_as": "whole"}, (1, 1, 1), True),
        ({"monolayer": "top"}, (4, 4, 4), False),
    ],
)
def test_the_header_and_the_options_choose_the_way(options, voxel_size, is_whole):
    assert is_measured_whole(cc.Settings(**options), voxel_size, 20) == is_whole


def test_a_field_is_measured_and_resumed(tmp_path, cli):
    image = picture(FIELD)
    marker = np.random.default_rng(1).poisson(100, image.shape).astype(np.uint16)
    marker[distances((60, 50, 140), image.shape, 4) < 30] += 500
    write(tmp_path / "in" / "a.tif", np.stack([image, marker], axis=1), "ZCYX", VOXEL)
    out = tmp_path / "out"
    command = ["predict", tmp_path / "in", "-o", out, "--channel", 1, "--workers", 1]
    assert cli(*command).code == 0

    cysts = pd.read_csv(out / "cysts.csv")
    hollow, solid, left, right, cut = (cyst_at(cysts, centre) for centre, _, _ in FIELD)
    assert cysts["measured_as"].tolist() == ["whole"] * 5
    for row, (_, radius, lumen) in zip((hollow, solid, left, right), FIELD, strict=False):
        assert row["tissue_volume_um3"] == pytest.approx(ball(radius), rel=0.1)
        assert np.nan_to_num(row["lumen_volume_um3"]) == pytest.approx(ball(lumen), rel=0.2)
        assert row["phenotype"] == ("single-lumen" if lumen else "solid")
    assert hollow["shape_class"] == "sphere"
    assert (hollow["status"], solid["status"]) == ("ok", "flagged")
    assert "uncertain_lumen" in solid["flags"]
    assert "cannot show small lumens" in (out / "report.html").read_text("utf-8")
    assert left["flags"] == right["flags"] == "touching"
    assert (cut["status"], cut["flags"]) == ("excluded", "cut_by_edge")
    assert np.isnan(cut["tissue_volume_um3"])
    assert solid["ch2_tissue_intensity"] == pytest.approx(500, abs=5)
    assert hollow["ch2_tissue_intensity"] == pytest.approx(0, abs=5)
    assert cysts.filter(regex="^(mean_|sd_|gradient_|cell_count)").isna().all(axis=None)
    assert pd.read_csv(out / "cells.csv").empty
    volumes = np.bincount(tifffile.imread(out / "whole_cysts" / "a.tif").ravel())[1:] * 64
    assert volumes.tolist() == cysts["labelled_volume_um3"].tolist()

    before = (out / "cysts.csv").read_bytes(), (out / "records" / "a.json").stat().st_mtime_ns
    assert cli(*command).code == cli("report", out).code == 0
    after = (out / "cysts.csv").read_bytes(), (out / "records" / "a.json").stat().st_mtime_ns
    assert after == before
    assert "another --measure-as" in cli(*command, "--measure-as", "cells").text


def test_whole_cysts_are_followed_through_a_movie_on_a_plate(tmp_path):
    frames = [
        picture([((60, 50, x), radius, radius - 11), ((60, 50, x + 90), 22, 0)], (30, 26, 54), x)
        for x, radius in ((45, 26), (65, 29), (55, 32))
    ]
    write(tmp_path / "in" / "B02.tif", np.stack(frames), "TZYX", VOXEL, TimeIncrement=3600)
    write(tmp_path / "in" / "B03.tif", picture([], (20, 26, 26)), "ZYX", VOXEL)
    cc.predict(tmp_path / "in", tmp_path / "out", cc.Settings(workers=1))
    cysts = pd.read_csv(tmp_path / "out" / "cysts.csv")
    assert cysts["well"].tolist() == ["B02"] * 6
    by_track = cysts.groupby("track")["phenotype"].agg(list)
    assert sorted(by_track) == [["single-lumen"] * 3, ["solid"] * 3]


@pytest.mark.parametrize("are_nuclei", [False, True])
def test_uneven_light_is_no_cyst(are_nuclei):
    glow = 60 * np.exp(-((distances((60, 120, 120), (30, 60, 60), 4) / 60) ** 2))
    image = np.random.default_rng(0).poisson(200 + glow).astype(np.uint16)
    assert not find_whole_cysts([image], VOXEL, 11.5, are_nuclei=are_nuclei).cysts.any()


def test_a_cyst_that_two_edges_cut_open_stays_one():
    found = find_whole_cysts([picture(HOLLOW, (17, 14, 26))], VOXEL, 11.5)
    cysts = measure_whole_cysts(found, VOXEL).cysts
    assert cysts[["flags", "lumen_count"]].to_numpy().tolist() == [["cut_by_edge", 1]]


def test_two_large_lumens_make_a_multi_lumen_cyst():
    lumens = [((60, 60, 39), 15), ((60, 60, 81), 15)]
    image = picture([((60, 60, 60), 46, 0)], (30, 30, 30), more_lumens=lumens)
    measured = measure_whole_cysts(find_whole_cysts([image], VOXEL, 11.5), VOXEL)
    assert measured.cysts["phenotype"].tolist() == ["multi-lumen"]
    assert measured.lumens["volume_um3"].tolist() == pytest.approx([ball(15)] * 2, rel=0.2)


def test_a_thick_wall_may_hide_another_lumen():
    image = picture([((60, 60, 60), 40, 0)], (30, 30, 30), more_lumens=[((60, 60, 48), 16)])
    cysts = measure_whole_cysts(find_whole_cysts([image], VOXEL, 11.5), VOXEL).cysts
    assert cysts[["lumen_count", "flags"]].to_numpy().tolist() == [[1, "uncertain_lumen"]]


def test_planes_further_apart_than_a_cell_are_measured_only_on_demand(tmp_path, cli):
    write(tmp_path / "a.tif", picture(HOLLOW, (30, 26, 26))[::4], "ZYX", (16, 4, 4))
    refused = cli("predict", tmp_path / "a.tif", "-o", tmp_path / "first")
    assert refused.code and "--measure-as whole" in refused.text
    done = cli("predict", tmp_path / "a.tif", "-o", tmp_path / "second", "--measure-as", "whole")
    assert done.code == 0 and "planes are 16 µm apart" in done.text


def test_cells_that_are_sought_in_a_coarse_image_come_with_a_warning(tmp_path, cli, model):
    write(tmp_path / "a.tif", picture([((20, 20, 20), 16, 0)], (10, 10, 10)), "ZYX", VOXEL)
    image = cc.read_image(tmp_path / "a.tif")
    assert "too large to show cells" in cc.segment_image(image, model, 11.5).notes[0]
    assert "too large" not in "".join(cc.segment_image(image, model, 16).notes)
    done = cli("predict", tmp_path / "a.tif", "-o", tmp_path / "out", "--monolayer", "top")
    assert "too large to show cells" in done.text


def test_rois_choose_the_cysts():
    corners = np.array([(2, 2), (2, 22), (22, 22), (22, 2)])
    roi = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
    found = find_whole_cysts([picture(FIELD[:2], (30, 26, 48))], VOXEL, 11.5, [roi])
    assert found.cysts.max() == found.cysts[15, 12, 12] == 1


def test_a_cyst_in_a_tile_that_was_not_imaged_is_cut():
    image = picture(HOLLOW, (30, 40, 40))
    image[:, :, :10] = 0
    found = find_whole_cysts([image], VOXEL, 11.5)
    assert measure_whole_cysts(found, VOXEL).cysts["flags"].tolist() == ["cut_by_edge"]


@pytest.mark.parametrize(("z", "flags"), [(60, ""), (27, "grazes_edge"), (20, "cut_by_edge")])
def test_a_shell_has_its_geometry_unless_it_is_cut(z, flags):
    r = distances((z, 41, 41), (30, 20, 20), 4)
    found = WholeCysts((r < 30).astype(np.uint16), (r < 15).astype(np.uint16))
    (row,) = measure_whole_cysts(found, VOXEL).cysts.to_dict("records")
    assert row["flags"] == flags
    if flags != "cut_by_edge":
        # The lumen has only 220 voxels.
        assert row["lumen_fraction"] == pytest.approx(1 / 8, rel=0.06)
        assert row["hollow_volume_um3"] == pytest.approx(ball(30) - ball(15), rel=0.03)
        assert row["tissue_surface_area_um2"] == pytest.approx(4 * np.pi * 30**2, rel=0.05)


@pytest.mark.parametrize(("name", "options"), [("image", []), ("nuclei", ["--nuclei-only"])])
def test_the_real_organoid_is_one_cut_cyst_with_one_lumen(tmp_path, cli, name, options):
    path = real_data.DATA / "coarse_organoid" / f"neural_{name}.tif"
    if not path.exists():
        pytest.skip("The real images are absent.")
    assert (
        cli("predict", path, "-o", tmp_path, "--voxel-size", 3.34, 3.41, 3.41, *options).code == 0
    )
    cysts = pd.read_csv(tmp_path / "cysts.csv")
    assert cysts[["lumen_count", "status"]].to_numpy().tolist() == [[1, "excluded"]]
    assert "cut_by_edge" in cysts["flags"].item()


@pytest.mark.parametrize(("options", "is_tested"), [([], True), (["--nuclei-only"], False)])
def test_a_lumen_from_nuclei_alone_is_measured_but_not_tested(tmp_path, cli, options, is_tested):
    for seed, name in enumerate(["a_1", "a_2", "b_1", "b_2"]):
        write(tmp_path / "in" / f"{name}.tif", coarse_cyst(34 + seed, seed), grid=VOXEL)
    out = tmp_path / "out"
    by_name = "--pattern", "{condition}_{replicate}"
    assert cli("predict", tmp_path / "in", "-o", out, *by_name, *options).code == 0
    cysts = pd.read_csv(out / "cysts.csv")
    assert cysts["lumen_volume_um3"].count() == 4
    assert set(cysts["is_one_layer"]) == {int(is_tested)}
    assert "classed in 3D" in words(out)
    tested = set(pd.read_csv(out / "tests.csv").dropna(subset="effect")["feature"])
    assert "tissue_volume_um3" in tested
    assert any(name.startswith("lumen_") and name != "lumen_count" for name in tested) == is_tested
    assert ("the lumen's size is not tested" in words(out)) != is_tested
