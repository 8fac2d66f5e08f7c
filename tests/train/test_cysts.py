import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage

import cartocell_bmz as cc
from cartocell_bmz.core.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.segment.maps import octaves, voted_centres
from cartocell_bmz.train.backends import pick_device
from cartocell_bmz.train.cysts import loop
from cartocell_bmz.train.cysts.epoch_examples import simulated_by_epoch
from cartocell_bmz.train.cysts.networks import CompactUNet, PaperUNet, for_inference
from cartocell_bmz.train.cysts.patches import Patches
from cartocell_bmz.train.cysts.recipe import Recipe
from cartocell_bmz.train.cysts.simulated import simulated_examples
from cartocell_bmz.train.cysts.start_model import load_recipe_and_start, read_network_weights
from cartocell_bmz.train.cysts.targets import weighted_loss
from cartocell_bmz.train.cysts.truth import Example, Truth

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
    assert round(sum(multiply_adds) / 32**3, -2) == 28_300


def test_the_papers_defaults_come_with_its_network():
    recipe = Recipe(network="paper", epochs=7)
    assert (recipe.patch, recipe.batch, recipe.rate) == ((80, 80, 80), 2, 1e-4)
    assert (recipe.epochs, recipe.patience, recipe.start) == (7, 50, "none")
    assert list(recipe.map_weights) == ["interior", "contour", "region"]


def test_the_bundled_recipe_starts_from_nothing():
    path = Path(__file__).parents[2] / "models" / "cysts" / "recipe.toml"
    recipe, package = load_recipe_and_start(path)
    assert (recipe.start, package, recipe.nuclei) == ("none", None, True)


def test_training_starts_from_the_very_network_that_is_bundled(exact_model):
    recipe, package = load_recipe_and_start(None)
    network = CompactUNet()
    network.load_state_dict(read_network_weights(package)[1])
    tile = np.random.default_rng(0).random((1, 1, 16, 32, 32), dtype=np.float32)
    with torch.no_grad():
        maps = for_inference(network)(torch.from_numpy(tile))
    np.testing.assert_allclose(maps, exact_model.engine(tile), atol=1e-4)
    assert recipe.start == "cysts"
    with pytest.raises(cc.CartoCellError, match="compact network"):
        load_recipe_and_start(None, start="cysts", network="paper")


def test_targets_along_a_row_of_two_cells(exact_maps):
    cells = np.array([[[0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 0]]])
    maps = exact_maps(cells, 0 * cells)
    assert maps["contour"].ravel().tolist() == [0, 1, 1, 0, 1, 1, 0, 0, 0, 1, 1]
    assert maps["interior"].ravel().tolist() == [0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0]
    assert maps["region"].ravel().tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0]
    expected = [0, 0, 1 / 2, 1, 1 / 2, 1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0]
    np.testing.assert_allclose(maps["distance"].ravel(), expected, atol=3e-3)
    votes = voted_centres(maps, np.nonzero(cells))
    np.testing.assert_allclose(votes, [[0, 0, 3]] * 3 + [[0, 0, 7]] * 5, atol=1e-4)
    volume = np.pi / 6 * (11.5 * 2 ** octaves(maps["size"][0, 0, 7])) ** 3
    assert volume == pytest.approx(5 * math.prod(WORKING_VOXEL_SIZE), rel=1e-3)


@pytest.mark.parametrize("origin", ["labels", "simulation"])
@pytest.mark.parametrize("seed", range(4))
def test_augmentation_moves_image_labels_and_lengths_together(sample, seed, origin):
    cells = sample.cells.to_numpy()
    example = Example((cells > 0).astype(np.float16), Truth.of(cells, 0 * cells), origin)
    patches = Patches([example], Recipe(patch=(64, 64, 64)), CPU)
    place = [(0, np.array([5, 5, 5]))]
    image, labelled = patches.cut(place, np.random.default_rng(seed))
    labels = labelled.labels[0].numpy()
    assert ((image[0, 0] > image.max() / 2).numpy() == (labels > 0)).mean() > 0.98
    assert not torch.equal(image, patches.cut(place, None)[0])

    maps = {name: values[0].numpy() for name, values in labelled.maps().items()}
    cut = np.concatenate([labels.take([0, -1], axis).ravel() for axis in range(3)])
    # A cell may show again in the stack's mirror image.
    whole = [n for n in np.setdiff1d(labels, [0, *cut]) if ndimage.label(labels == n)[1] == 1]
    where = np.nonzero(labels == whole[0])
    centroid = np.mean(where, axis=1)
    assert np.abs(voted_centres(maps, where) - centroid).max() < 0.5
    diameter = np.cbrt(6 / np.pi * len(where[0]) * math.prod(WORKING_VOXEL_SIZE))
    np.testing.assert_allclose(11.5 * 2 ** octaves(maps["size"][where]), diameter, rtol=0.03)


def test_nothing_is_learnt_where_the_truth_is_unknown(sample):
    cells = sample.cells.to_numpy()
    unknown = np.zeros(cells.shape, bool)
    unknown[:, :, :30] = True
    truth = Truth.of(cells * ~unknown, 0 * cells, unknown)
    recipe = Recipe(network="paper", patch=(48, 48, 48))
    patches = Patches([Example(sample.image.to_numpy().astype("f2"), truth, "labels")], recipe, CPU)
    logits = torch.zeros(1, 3, 48, 48, 48, requires_grad=True)
    weighted_loss(logits, patches.cut([(0, np.zeros(3))], None)[1], recipe.map_weights).backward()
    assert not logits.grad[..., :30].any()
    assert logits.grad[..., 30:].all()


def test_workers_simulate_what_one_process_does(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    recipe = Recipe(epochs=2, simulated_tissues=1)
    alone, shared = (list(simulated_by_epoch(recipe, 1, 1, workers)) for workers in (0, 1))
    assert len(alone) == len(shared) == 1
    np.testing.assert_array_equal(alone[0][0].truth.labels, shared[0][0].truth.labels)


def tiny_run(recipe, checkpoint, on_step=lambda *_: None):
    examples = simulated_examples((0, 1), 1)
    return loop.fit(recipe, loop.TrainingData(examples, examples, None), checkpoint, CPU, on_step)


TINY = {"patch": (32, 32, 32), "simulated_share": 0}


@pytest.mark.parametrize(("network", "side"), [("compact", 32), ("paper", 16)])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch, network, side):
    monkeypatch.setattr(loop, "_validate", lambda _, net, __: float(net.head.bias.sum().detach()))
    size = TINY | {"patch": (side,) * 3}
    recipe = Recipe(network=network, batch=2, epochs=3, steps_per_epoch=3, **size)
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
    recipe = Recipe(epochs=9, steps_per_epoch=1, patience=2, **TINY)
    network, history = tiny_run(recipe, tmp_path / "a.pt")
    assert history.validation == [0.5, 0.3, 0.4, 0.35]
    assert torch.equal(network.head.weight, heads[1])


def test_training_on_cuda_fails_with_the_cause(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(cc.CartoCellError, match="cannot use CUDA"):
        pick_device("cuda")
