"""Phenotypes, positive cells and channel names, from label files to the page."""

import html
import json
import re
import shutil

import numpy as np
import pytest
from made_up_experiments import methods, shell, table, words, write, write_sheet

import cartocell_bmz as cc

MARKER = "<i>Ki67 $x^$"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """In each of 3 cultures: 3 hollow cysts with 4 of 16 cells positive, 3 solid ones with 12."""
    folder, rows = tmp_path_factory.mktemp("markers"), []
    for seed, (culture, is_solid) in enumerate(np.ndindex(3, 2)):
        rng = np.random.default_rng(seed)
        cyst = shell(14, seed, extent=17)
        if is_solid:
            cyst = np.maximum.reduce([shell(radius, seed, extent=17) for radius in (6, 10, 14)])
        cells = np.concatenate([cyst + 16 * n * (cyst > 0) for n in range(3)], 2).astype(np.uint16)
        positive = np.r_[False, np.arange(48) % 16 < (4, 12)[is_solid]]
        positive[16] = culture == 1 and is_solid
        brightness = np.where(positive, 800, 100) * rng.lognormal(0, 0.15, 49)
        image = rng.poisson(100 + (cells > 0) * np.stack([0 * cells + 500, brightness[cells]]))
        write(folder / "labels" / f"{seed}.tif", cells)
        channels = {"Name": ["actin", MARKER]}
        write(folder / "raw" / f"{seed}.tif", image.astype(np.uint16), "CZYX", Channel=channels)
        rows.append({"file": seed, "condition": ("wt", "ko")[is_solid], "replicate": culture})
    settings = cc.Settings(
        samples=write_sheet(folder / "s.csv", rows), positive=MARKER, primary=MARKER.upper()
    )
    cc.measure_files(folder / "labels", folder / "out", settings, images=folder / "raw")
    return folder / "out"


def test_the_first_figure_is_of_phenotypes_and_a_sentence_says_what_differs(finished):
    page = (finished / "report.html").read_text("utf-8")
    assert re.search(r'href="figures/(\w+)\.svg"', page)[1] == "phenotypes"
    assert "More cysts are solid in ko than in wt: 100% against 0%" in words(finished)
    shares = table(finished, "phenotypes").query("replicate.isna() and share == 1")
    assert shares[["condition", "phenotype", "count"]].to_numpy().tolist() == [
        ["wt", "single-lumen", 9],
        ["ko", "solid", 9],
    ]


def test_solid_cysts_enter_the_tests_of_size_and_markers_but_not_those_of_a_layer(finished):
    tests = table(finished, "tests").query("group_b == 'ko'").set_index("feature")
    assert tests.loc[["cell_count", "mean_volume_um3"], "n_b"].tolist() == [3, 3]
    assert tests.loc[["mean_basal_area_um2", "mean_lateral_neighbours"], "n_b"].tolist() == [0, 0]
    assert tests.loc["excluded_share", "mean_b"] == 0
    assert table(finished, "cysts")["mean_lateral_neighbours"].notna().all()
    assert table(finished / "figures", "polygons").dropna()["condition"].unique().tolist() == ["wt"]
    assert "not one closed layer around one lumen: 9 of 9 (100%) in ko" in words(finished)


def test_a_channels_name_is_the_primary_feature_and_stays_text(finished):
    primary = table(finished, "tests").iloc[0]
    assert (primary["feature"], primary["family"]) == ("ch2_positive_share", "primary")
    assert primary["mean_a"] == 0.25 and primary["p_adjusted"] < 0.05
    assert f"{MARKER} positive share" in words(finished)
    assert f"It is {primary['mean_b']:.0%} in ko and 25% in {primary['group_a']}." in words(
        finished
    )
    assert not re.search(r"[Cc]hannel \d", words(finished))
    assert MARKER not in (finished / "report.html").read_text("utf-8")
    for name in ("comparisons", "ch2_thresholds_1", "ch2_positive_maps_1"):
        assert html.escape(MARKER) in (finished / "figures" / f"{name}.svg").read_text("utf-8")


def test_the_methods_give_channels_voxels_exclusions_and_each_tests_name(finished):
    text = methods(finished)
    for part in (
        "1 × 1 × 1 µm (x, y, z)",
        f"the “actin” channel and the “{MARKER}” channel",
        "label images that had been made beforehand",
        "9 cysts (0 of 9 in wt and 9 of 9 in ko). The reason was the lack of a lumen (n = 9).",
        "The culture was the unit of analysis (n = 3 per condition).",
        "Measurements were compared by paired t tests.",
        "Shares of cysts were compared by a modification of paired t tests",
    ):
        assert part in text and part in words(finished)


def test_example_cells_are_shown_on_both_sides(finished):
    figure = (finished / "figures" / "ch2_thresholds_1.svg").read_text("utf-8")
    assert figure.count(">Positive<") == figure.count(">Negative<") == 3


def test_report_takes_thresholds_from_the_option_and_the_sheet(finished, tmp_path, cli):
    out = shutil.copytree(finished, tmp_path / "out", ignore=shutil.ignore_patterns("labels"))
    sheet = table(finished.parent, "s")
    write_sheet(out / "s.csv", sheet.assign(positive=np.where(sheet["replicate"] == 2, "2=1", "")))
    assert cli("report", out, "--positive", "2=5000", "--samples", out / "s.csv").code == 0
    thresholds = table(out, "thresholds")
    assert thresholds["threshold_from"].tolist() == ["option", "option", "sheet"]
    shares = table(out, "cysts").groupby("replicate")["ch2_positive_share"].mean()
    assert shares.tolist() == [0, 0, 1]


def test_a_longer_exposure_in_one_condition_withholds_the_test(finished, tmp_path, cli):
    out = shutil.copytree(finished, tmp_path / "out")
    for seed in range(6):
        (path,) = out.rglob(f"{seed}.json")
        record = json.loads(path.read_text("utf-8"))
        record["result"]["channels"]["2"]["stated"]["exposure_ms"] = 100 + 50 * (seed % 2)
        path.write_text(json.dumps(record), "utf-8")
    assert cli("report", out).code == 0
    primary = table(out, "tests").iloc[0]
    assert (primary["feature"], primary["confounded_by"]) == ("ch2_positive_share", "exposure")
    assert np.isnan(primary["p"]) and f"the exposure of {MARKER}" in primary["note"]


def test_a_wrong_marker_is_refused_before_any_work(finished, tmp_path, cli):
    labels, raw = finished.parent / "labels", finished.parent / "raw"
    outcome = cli("measure", labels, "--images", raw, "-o", tmp_path / "out", "--positive", "GFP")
    assert outcome.code == 2 and "1 actin" in outcome.text
    assert not (tmp_path / "out").exists()


def test_positive_cells_get_profiles_and_no_plots_of_a_scaled_value(finished):
    profiles = table(finished / "figures", "ch2_positive_profiles").query("axis == 'z_position'")
    counts = profiles.groupby(["group", "ch2_positive"])["cells"].sum()
    assert counts["wt"].tolist() == [9 * 12, 9 * 4]
    assert not (finished / "figures" / "ch2_positive_polar.png").exists()
