"""One training run: from a recipe and data to a tested package in a folder."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cartocell_bmz.choices import Device
from cartocell_bmz.errors import UsageError
from cartocell_bmz.io.atomic import replacing
from cartocell_bmz.io.tables import write_csv
from cartocell_bmz.train.card import Card, check_name
from cartocell_bmz.train.export import build_package
from cartocell_bmz.train.labelled_patches import LabelledPatches, LabelledStack
from cartocell_bmz.train.loop import OnStep, Patch, Patches, fit, pick_device
from cartocell_bmz.train.recipe import Recipe
from cartocell_bmz.train.simulated_patches import (
    SimulatedPatches,
    training_tissue,
    validation_patches,
)

_log = logging.getLogger(__name__)


def train_model(
    folder: Path,
    name: str,
    recipe: Recipe,
    stacks: Sequence[LabelledStack],
    device: Device,
    on_step: OnStep,
    *,
    overwrite: bool = False,
) -> Path:
    """Train on `stacks`, or on simulation if there are none, and give the package's path.

    The same call goes on from the last finished epoch.
    """
    check_name(name)
    chosen = pick_device(device)
    checkpoint, package_path = folder / "checkpoint.pt", folder / f"{name}.zip"
    _claim(
        folder / "training.json", _identity(recipe, stacks), [checkpoint, package_path], overwrite
    )
    _log.info("%s on %s.", "Resuming" if checkpoint.exists() else "Training", chosen)
    patches, validation, data = _labelled(recipe, stacks) if stacks else _simulated(recipe)
    network, history = fit(recipe, patches, validation, checkpoint, chosen, on_step)

    losses = {"training_loss": history.training, "validation_loss": history.validation}
    epochs = len(history.training)
    write_csv(folder / "history.csv", pd.DataFrame({"epoch": range(1, epochs + 1)} | losses))
    kept = epochs - history.epochs_since_best
    _log.info("Keeping epoch %d of %d. Exporting and testing the package.", kept, epochs)
    training = f"{data} Epoch {kept} of {epochs} had the lowest validation loss and was kept."
    build_package(network, recipe, Card(name, training)).save(package_path)
    return package_path


def _identity(recipe: Recipe, stacks: Sequence[LabelledStack]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for stack in stacks:
        digest.update(stack.image.tobytes() + stack.truth.cells.tobytes())
    return recipe.model_dump(mode="json") | {"data": digest.hexdigest() if stacks else "simulated"}


def _claim(file: Path, identity: dict[str, Any], products: list[Path], overwrite: bool) -> None:
    """Make sure that what the folder holds belongs to this very run."""
    text = json.dumps(identity, indent=1) + "\n"
    if overwrite:
        for product in products:
            product.unlink(missing_ok=True)
    elif any(p.exists() for p in products) and not (file.exists() and file.read_text() == text):
        raise UsageError(
            f"{file.parent} holds a run with other settings or data (see {file.name}). Repeat "
            "those to resume it, give another folder with -o, or --overwrite to start again."
        )
    with replacing(file) as partial:
        partial.write_text(text)


def _simulated(recipe: Recipe) -> tuple[Patches, list[Patch], str]:
    _log.info("Growing %d simulated tissues.", recipe.simulated_tissues)
    tissues = [training_tissue(recipe.seed, index) for index in range(recipe.simulated_tissues)]
    patches = SimulatedPatches(tissues, recipe.patch, list(recipe.map_weights))
    data = f"Trained on {len(tissues)} simulated tissues and no real image."
    return patches, validation_patches(recipe), data


def _labelled(recipe: Recipe, stacks: Sequence[LabelledStack]) -> tuple[Patches, list[Patch], str]:
    if len(stacks) == 1:
        training = held_out = list(stacks)
        data = "Trained and validated on the same labelled stack, so overfitting went unchecked."
    else:
        shuffled = [stacks[i] for i in np.random.default_rng(recipe.seed).permutation(len(stacks))]
        count = max(1, round(len(stacks) / 10))
        held_out, training = shuffled[:count], shuffled[count:]
        data = f"Labelled stacks: {len(training)} for training and {count} for validation."
        _log.info("Validating on %s.", ", ".join(stack.name for stack in held_out))
    _log.info("%s", data)
    return LabelledPatches(training, recipe), LabelledPatches(held_out, recipe).unchanged(), data
