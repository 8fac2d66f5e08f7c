"""The bundled model with a channel for nuclei, and how other models come by it."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

import cartocell_bmz as cc
from cartocell_bmz.runtime.engine import REFERENCE
from cartocell_bmz.runtime.package import Package
from cartocell_bmz.segment.model import Model, ModelDescription


@pytest.fixture(scope="module")
def nuclear():
    return cc.load_model("cysts-nuclei", "cpu", "onnxruntime")


@pytest.fixture(scope="module")
def channels(nuclear):
    """The outlines and nuclei of part of a cyst."""
    return nuclear.package.load_test_tensor(nuclear.description.input)[:, 16:48, :48, :48]


def test_without_nuclei_it_gives_the_maps_of_cysts(nuclear, exact_model, channels):
    maps = nuclear.probabilities(channels[0])
    expected = exact_model.probabilities(channels[0])
    assert list(maps) == list(expected) and expected["contour"].max() > 0.9
    np.testing.assert_allclose(list(maps.values()), list(expected.values()), atol=1e-4)


def test_each_channel_is_stretched_by_itself(nuclear, channels):
    outlines, nuclei = channels
    maps = nuclear.probabilities(outlines, nuclei)
    rescaled = nuclear.probabilities(outlines / 8, nuclei * 16 + 512)
    np.testing.assert_allclose(list(rescaled.values()), list(maps.values()), atol=1e-3)


def test_the_nucleus_map_follows_the_nuclei_with_outlines_and_without(nuclear, channels):
    outlines, nuclei = channels
    found = nuclear.probabilities(outlines, nuclei)["nucleus"] > 0.5
    alone = nuclear.probabilities(None, nuclei)["nucleus"] > 0.5
    assert nuclei[found].mean() > 2 * nuclei[~found].mean()
    assert (found & alone).sum() / (found | alone).sum() > 0.7


def test_tiles_keep_their_channels_together(nuclear, channels):
    description = nuclear.description.model_copy(deep=True)
    description.config.largest_tile = (48, 48, 48)
    long = np.concatenate([channels, channels[..., ::-1]], axis=-1).repeat(2, axis=1)[:, :48]
    tiled = Model(replace(nuclear.package, description=description), REFERENCE)
    error = tiled.probabilities(*long)["nucleus"] - nuclear.probabilities(*long)["nucleus"]
    assert 0 < np.percentile(np.abs(error), 99) < 0.1


def test_naming_nuclei_changes_the_bundled_model_for_this_one(model, nuclear):
    assert nuclear.with_nuclei() is nuclear.nuclear_model is nuclear.reference_model is nuclear
    assert not model.takes_nuclei and model.with_nuclei().takes_nuclei
    assert model.with_nuclei().networks == nuclear.networks


def test_any_other_model_keeps_the_cells_and_borrows_the_nuclei(edited_package, channels):
    # It has the bundled model's name, as a rebuilt one has.
    own = cc.load_model(edited_package(lambda rdf, _: rdf.update(description="Mine")), "cpu")
    both = own.with_nuclei()
    assert both.package is own.package and both.with_nuclei() is both
    listed = [(each.name, each.role) for each in both.networks]
    assert listed == [("cysts", "main"), ("cysts-nuclei", "reference")]
    assert len(own.networks) == 1 and both.nuclear_model.takes_nuclei
    with pytest.raises(ValueError, match="takes no nuclei"):
        both.probabilities(*channels)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rdf: rdf["inputs"][0]["axes"][1]["channel_names"].reverse(), "outlines and nuclei"),
        (lambda rdf: rdf["inputs"][0]["preprocessing"][0]["kwargs"].pop("axes"), "by itself"),
        (lambda rdf: rdf["outputs"][0]["axes"][1]["channel_names"].pop(), "lacks .*nucleus"),
    ],
)
def test_two_channels_that_would_be_run_wrongly_are_refused(nuclear, edit, cause):
    rdf = yaml.safe_load(nuclear.package.contents["rdf.yaml"])
    edit(rdf)
    files = dict(nuclear.package.contents) | {"rdf.yaml": yaml.safe_dump(rdf).encode()}
    with pytest.raises(cc.CartoCellError, match=cause):
        Package.from_files(files, "edited").as_kind(ModelDescription)


def test_the_models_commands_know_it(cli):
    assert "cysts-nuclei  bundled   Cells and nuclei" in cli("models", "list").text
