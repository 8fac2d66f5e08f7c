"""Monolayers through the commands: which side is apical, and proofreading."""

import numpy as np
import pandas as pd
import pytest

import cartocell_bmz as cc
from cartocell_bmz.analyses.cysts.proofreading import ProofreadingSession
from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.core.image import as_image
from cartocell_bmz.io.tiff_writer import write_labels, write_stack
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.simulate.prisms import prisms

pytestmark = pytest.mark.usefixtures("no_figures")


def bricks():
    """Give 12 x 12 cells of 10 x 8 x 8 µm, and one more on the last slice's side of them."""
    ids = np.arange(1, 145, dtype=np.uint16).reshape(1, 12, 12)
    cells = np.pad(np.kron(ids, np.ones((10, 8, 8), np.uint16)), [(3, 11), (0, 0), (0, 0)])
    cells[13:21, 20:28, 20:28] = 145
    return as_image(cells, (1.0, 1.0, 1.0))


def second_layer_shares(results):
    return pd.read_csv(results / "cysts.csv")["second_layer_share"].round(4).tolist()


@pytest.fixture
def labels(tmp_path):
    write_labels(tmp_path / "a.tif", bricks())
    return tmp_path / "a.tif"


def test_the_apical_side_follows_the_option_the_sheet_and_the_top(cli, tmp_path, labels):
    """The extra cell lacks a basal face only if it lies on the apical side."""
    for name in "bc":
        write_labels(tmp_path / f"{name}.tif", bricks())
    sheet = tmp_path / "samples.csv"
    sheet.write_text("file,condition,monolayer,top\na,x,,\nb,x,Bottom,\nc,x,bottom,first\n")
    files = sorted(tmp_path.glob("*.tif"))
    results = tmp_path / "results"
    command = ["measure", *files, "--samples", sheet, "--monolayer", "top", "-o", results]
    assert cli(*command, "--workers", 1).code == 0
    assert second_layer_shares(results) == [0.0099, 0, 0.0099]

    refused = cli("report", results, "--top", "first")
    assert refused.code and "apical side" in refused.text
    assert "another --monolayer" in cli(*command, "--top", "first").text
    sheet.write_text(sheet.read_text().replace("Bottom", "yes"))
    assert "top, bottom or empty, not 'yes'" in cli(*command).text


def test_a_top_that_was_only_assumed_is_pointed_out_until_it_is_confirmed(cli, tmp_path, labels):
    results = tmp_path / "results"
    said = cli("measure", labels, "--monolayer", "top", "-o", results).text
    assert "assumed to be the top of a." in " ".join(said.split())
    confirmed = cli("report", results, "--top", "last")
    assert confirmed.code == 0 and "The last slice" not in confirmed.text


def test_measuring_again_keeps_the_side(cli, tmp_path, labels):
    first, second = tmp_path / "first", tmp_path / "second"
    assert cli("measure", labels, "--monolayer", "bottom", "--top", "first", "-o", first).code == 0
    again = cli("measure", first, "-o", second)
    assert again.code == 0 and "a: 145 cells." in again.text
    assert second_layer_shares(first) == second_layer_shares(second) == [0.0099]


def test_python_minds_the_top():
    shares = [
        cc.measure_labels(bricks(), settings=cc.Settings(monolayer="top", top=top)).cysts.loc[
            0, "second_layer_share"
        ]
        for top in ("last", "first")
    ]
    assert shares == pytest.approx([1 / 101, 0])


def test_predict_measures_a_folded_sheet(tmp_path):
    sheet = prisms(104, "folded", (96, 96), height_um=12)
    write_stack(tmp_path / "a.tif", sheet.imaged(104).image)
    cc.predict(tmp_path / "a.tif", tmp_path / "results", cc.Settings(monolayer="top"))
    field = pd.read_csv(tmp_path / "results" / "cysts.csv").loc[0]
    assert field["mean_height_um"] == pytest.approx(12, rel=0.05)
    assert field["mean_lateral_neighbours"] == pytest.approx(6, rel=0.05)


def test_proofreading_changes_only_the_cells_round_an_edit(cli, tmp_path, labels):
    results = tmp_path / "results"
    assert cli("measure", labels, "--monolayer", "top", "-o", results).code == 0
    session = ProofreadingSession(results)
    tools = session.tools_for("a")
    editor = tools.editor
    assert list(session.queue[0].cyst.suspects) == [145]

    tools.merge((8, 68, 68), (8, 68, 76))
    (field,) = editor.cysts
    assert (len(field.cells), set(field.suspects)) == (144, {105, 145})
    assert sum(annotation.is_edited for annotation in editor.annotations.values()) == 1
    editor.undo()
    tools.make_lumen((16, 24, 24))
    (field,) = editor.cysts
    assert (len(field.cells), field.flags, field.status) == (144, (CystFlag.MONOLAYER,), "ok")
    tools.merge((8, 68, 68), (8, 68, 76))
    with pytest.raises(CartoCellError, match="monolayer"):
        tools.set_phenotype(field, "solid")
    session.close()

    assert cli("report", results).code == 0
    row = pd.read_csv(results / "cysts.csv").loc[0]
    assert row[["cell_count", "second_layer_share", "edited"]].tolist() == [143, 0, 1]
    assert np.array_equal(cc.read_labels(results / "corrected/labels/a.tif"), editor.cells)
