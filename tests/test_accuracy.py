"""The bundled model against its stated figures. benchmarks/accuracy.py has the full sets."""

import zipfile

import accuracy
import pytest

import cartocell_bmz as cc
from cartocell_bmz.stats.matching import Matching


def pooled_f1(pairs, model):
    found = (cc.match_labels(truth, cc.segment_image(image, model).cells) for image, truth in pairs)
    return sum((matches[0.5] for matches in found), Matching()).f1


def test_the_real_cyst_is_closed_round_one_lumen(real, model):
    found = cc.segment_image(real.cyst_image(), model)
    assert found.lumen_count == 1
    assert real.point_score(found.cells) >= 0.96


def test_real_salivary_glands(real, model):
    assert pooled_f1(real.labelled_stacks("salivary", real.GLAND_VOXEL_SIZE), model) >= 0.88


def test_unseen_simulated_cysts(model):
    samples = (cc.simulate_cyst(accuracy.FIRST_TEST_SEED + n) for n in range(50))
    assert pooled_f1(((sample.image, sample.cells) for sample in samples), model) >= 0.97


def test_small_lumens_survive(model):
    assert sum(accuracy.lumen_survives(s, model) for s in accuracy.small_lumen_cysts(20)) >= 18


def test_the_authors_weights_import_and_find_the_real_cysts_cells(authors_wheel, cli, request):
    assert cli("models", "import", authors_wheel).code == 0
    assert "cartocell-2023" in cli("models", "list").text
    assert "--overwrite" in cli("models", "import", authors_wheel).text
    model = cc.load_model("cartocell-2023")
    assert model.description.use.decoder == "paper"
    found = cc.segment_image(request.getfixturevalue("real").cyst_image(), model)
    assert 95 <= found.cell_count <= 110
    assert found.lumen_count == 1


@pytest.mark.parametrize("damage", [b"", b"\0"])
def test_the_h5_file_is_taken_only_with_the_right_checksum(authors_wheel, tmp_path, damage):
    from cartocell_bmz.train import paper_weights

    with zipfile.ZipFile(authors_wheel) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("weights_cartocell.h5"))
        weights = wheel.read(name)
    (tmp_path / "w.h5").write_bytes(weights + damage)
    if damage:
        with pytest.raises(cc.CartoCellError, match=r"w\.h5.*checksum"):
            paper_weights.import_paper_model(tmp_path / "w.h5")
    else:
        assert paper_weights.verified_weights(tmp_path / "w.h5") == weights
