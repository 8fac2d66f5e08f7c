"""A report draws again only the sheets of maps that would differ."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_experiments import shell, write

import cartocell_bmz as cc
from cartocell_bmz.io.labels import read_ids
from cartocell_bmz.report.plots import figures, keys, map_figures


@pytest.fixture
def drawn(monkeypatch):
    """The cysts that are projected. Each has its own sheet, and there are no other figures."""
    names, project = [], map_figures.MappedCyst.of
    monkeypatch.setattr(map_figures, "_CYSTS_PER_SHEET", 1)
    monkeypatch.setattr(
        figures,
        "map_drawings",
        lambda content, _, groups: map_figures.map_drawings(content, ["height_um"], groups),
    )
    monkeypatch.setattr(figures, "draw_plots", lambda _: ())
    monkeypatch.setattr(
        map_figures.MappedCyst, "of", lambda *a: names.append(a[-1].name) or project(*a)
    )
    return names


def report_files(folder):
    paths = [folder / "report.html", *(folder / "figures").glob("*_maps_*")]
    return {Path(path).name: path.read_bytes() for path in paths}


def test_only_what_changed_is_drawn_again_and_the_files_are_as_if_new(drawn, tmp_path, monkeypatch):
    out = tmp_path / "out"
    for seed, name in enumerate("ab"):
        write(tmp_path / "in" / f"{name}.tif", shell(12, seed=seed, extent=16))
    cc.measure_files(tmp_path / "in", out)

    def report(folder=out, **options):
        drawn.clear()
        cc.rebuild_report(folder, **options)
        return drawn

    assert report() == []
    labels = read_ids(out / "labels" / "a.tif")
    write(out / "labels" / "a.tif", np.where(labels == 2, 1, labels))
    assert report() == ["a"]
    assert report(shutil.copytree(out, tmp_path / "copied" / "out")) == []
    anew = shutil.copytree(out, tmp_path / "anew" / "out")
    (anew / "figures" / ".reusable.json").write_text("damaged")
    assert report(anew) == ["a", "b"]
    assert report_files(out) == report_files(anew)

    (out / "figures" / "height_um_maps_2.svg").write_text("edited")
    assert report() == ["b"]
    assert report(top="first") == ["a", "b"]
    monkeypatch.setattr(keys, "_code_checksum", lambda: "upgraded")
    assert report(top="first") == ["a", "b"]


def test_a_process_that_has_measured_a_correction_knows_the_other_sheets_again(tmp_path):
    out = tmp_path / "out"
    for seed in range(9):
        write(tmp_path / "in" / f"{seed}.tif", shell(12, seed=seed, extent=16))

    def keys_after(*arguments):
        command = [sys.executable, "-m", "cartocell_bmz", *arguments]
        subprocess.run(command, check=True, capture_output=True)
        return set(json.loads((out / "figures" / ".reusable.json").read_bytes()))

    before = keys_after("measure", tmp_path / "in", "-o", out)
    labels = read_ids(out / "labels" / "8.tif")
    write(out / "labels" / "8.tif", np.where(labels == 2, 1, labels))
    after = keys_after("report", out)
    assert len(before) > 2 and len(before - after) == len(after - before) == 1
