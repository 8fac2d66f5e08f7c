import math
import tomllib
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import cartocell_bmz as cc
from cartocell_bmz.api import write_stack
from cartocell_bmz.train import loop
from cartocell_bmz.train.augment import cut_patch
from cartocell_bmz.train.networks import CompactUNet, PaperUNet
from cartocell_bmz.train.recipe import Recipe
from cartocell_bmz.train.simulated_patches import SimulatedPatches, training_tissue
from cartocell_bmz.train.targets import Truth

CPU = torch.device("cpu")


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_papers_network_has_the_papers_parameters():
    network = PaperUNet()
    stages = [74_620, 224_060, 350_700, 45_764, 383_996, 28_340, 224_588, 1_251]
    assert [count(stage) for stage in network.children()] == stages
    assert count(network) == 1_333_319
    assert network(torch.zeros(1, 1, 3, 8, 12)).shape == (1, 3, 3, 8, 12)


def test_the_compact_network_keeps_to_its_budget():
    network, multiply_adds = CompactUNet().eval(), []

    def tally(layer, inputs, output):
        positions = (inputs[0] if layer.transposed else output).shape[2:]
        multiply_adds.append(layer.weight.numel() * math.prod(positions))

    for layer in network.modules():
        if hasattr(layer, "transposed"):
            layer.register_forward_hook(tally)
    network(torch.zeros(1, 1, 32, 32, 32))
    assert round(sum(multiply_adds) / 32**3, -2) == 20_500


def test_the_papers_defaults_come_with_its_network():
    recipe = Recipe(network="paper", epochs=7)
    assert (recipe.patch, recipe.batch, recipe.rate) == ((80, 80, 80), 2, 1e-4)
    assert (recipe.epochs, recipe.patience) == (7, 50)
    assert recipe.map_weights == {"interior": 1, "contour": 1, "region": 1}


def test_the_bundled_recipe_is_valid():
    path = Path(__file__).parents[1] / "models" / "cysts" / "recipe.toml"
    assert Recipe(**tomllib.loads(path.read_text())).network == "compact"


def test_targets_along_a_row_of_two_cells():
    cells = np.array([[[0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 0]]])
    maps = Truth.of(cells, 0 * cells).maps(["contour", "interior", "region", "distance"])[:, 0, 0]
    assert maps[0].tolist() == [0, 1, 1, 0, 1, 1, 0, 0, 0, 1, 1]
    assert maps[1].tolist() == [0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0]
    assert maps[2].tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0]
    expected = [0, 0, 1 / 2, 1, 1 / 2, 1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0]
    np.testing.assert_allclose(maps[3], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_augmentation_moves_image_and_labels_together(sample, seed):
    cells = sample.cells.to_numpy()
    image, truth = (cells > 0).astype(np.float32), Truth.of(cells, 0 * cells)
    where = np.array([20, 10, 50]), (24, 48, 48)
    patch, moved = cut_patch(image, truth, *where, np.random.default_rng(seed), warp=True)
    assert ((patch > 0.5) == (moved.cells > 0)).mean() > 0.99
    assert not np.array_equal(patch, cut_patch(image, truth, *where, None)[0])


def tiny_run(recipe, checkpoint, on_step=lambda *_: None):
    patches = SimulatedPatches([training_tissue(0, 3)], recipe.patch, list(recipe.map_weights))
    validation = list(islice(patches.stream(np.random.default_rng(9)), 4))
    return loop.fit(recipe, patches, validation, checkpoint, CPU, on_step)


@pytest.mark.parametrize("network", ["compact", "paper"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, network):
    recipe = Recipe(network=network, patch=(16, 16, 16), batch=2, epochs=3, steps_per_epoch=3)
    unbroken, history = tiny_run(recipe, tmp_path / "a.pt")
    assert history.training[-1] < history.training[0]
    steps = []

    def interrupt_once(step, *_):
        steps.append(step)
        if len(steps) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tiny_run(recipe, tmp_path / "b.pt", interrupt_once)
    resumed, _ = tiny_run(recipe, tmp_path / "b.pt", interrupt_once)
    assert steps == [1, 2, 3, 4, 5, 4, 5, 6, 7, 8, 9]
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())


def test_early_stopping_keeps_the_best_epoch(tmp_path, monkeypatch):
    losses, heads = iter([0.5, 0.3, 0.4, 0.35, 0.1]), []

    def scripted(recipe, network, *_):
        heads.append(network.head.weight.detach().clone())
        return next(losses)

    monkeypatch.setattr(loop, "_validate", scripted)
    recipe = Recipe(patch=(16, 16, 16), epochs=9, steps_per_epoch=1, patience=2)
    network, history = tiny_run(recipe, tmp_path / "a.pt")
    assert history.validation == [0.5, 0.3, 0.4, 0.35]
    assert torch.equal(network.head.weight, heads[1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labelled", [False, True])
def test_train_writes_a_package_that_predict_takes(tmp_path, cli, stack_file, sample, labelled):
    config, run = tmp_path / "recipe.toml", tmp_path / "run"
    config.write_text("patch = [24, 24, 24]\nsteps_per_epoch = 4\nsimulated_tissues = 1")
    cc.write_labels(tmp_path / "labels" / "cyst.tif", sample.cells)
    command = ["train", "-o", run, "--config", config]
    command += ["--images", stack_file.parent, "--labels", tmp_path / "labels"] * labelled
    outcome = cli(*command, "--epochs", 2)
    assert outcome.code == 0
    assert "step 8/8" in outcome.text
    assert pd.read_csv(run / "history.csv")["epoch"].tolist() == [1, 2]
    assert (
        cli("predict", stack_file, "-o", tmp_path / "o", "--model", run / "my-cysts.zip").code == 0
    )
    assert "other settings or data" in cli(*command, "--epochs", 3).text


def test_bad_pairs_are_all_listed_before_training(tmp_path, cli, sample):
    for name, cells in (("short", sample.cells[:9]), ("empty", 0 * sample.cells)):
        write_stack(tmp_path / "x" / f"{name}.tif", sample.image)
        cc.write_labels(tmp_path / "y" / f"{name}.tif", cells)
    outcome = cli(
        "train", "-o", tmp_path / "run", "--images", tmp_path / "x", "--labels", tmp_path / "y"
    )
    assert outcome.code == 2
    assert "short.tif: Its shape" in outcome.text and "empty.tif: It has fewer" in outcome.text
    assert not (tmp_path / "run").exists()


def test_training_on_cuda_fails_with_the_cause(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(cc.CartoCellError, match="cannot use CUDA"):
        loop.pick_device("cuda")
