"""The training loop: optimisers, schedule, early stopping and checkpoints."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.grid import Array
from cartocell_bmz.io.atomic import replacing
from cartocell_bmz.train.muon import Muon
from cartocell_bmz.train.networks import NETWORKS
from cartocell_bmz.train.recipe import Recipe

Patch = tuple[Array, Array]

_WARM_UP_SHARE = 0.01
_HELD_SHARE = 0.3
_FROZEN_STATISTICS_FROM = 0.75


class Patches(Protocol):
    """Where training patches come from."""

    @property
    def grid_size(self) -> int:
        """The number of patches in one pass over the data."""

    def stream(self, rng: np.random.Generator) -> Iterator[Patch]:
        """Yield an image in 0-1 and its target maps, without end."""


@dataclass
class History:
    """Mean losses, one per finished epoch."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)

    @property
    def epochs_since_best(self) -> int:
        """0 when the last epoch is the best so far."""
        return len(self.validation) - 1 - int(np.argmin(self.validation)) if self.validation else 0


OnStep = Callable[[int, int, History], None]
"""Called with the steps done, the most steps that the run may take, and the losses so far."""


def fit(
    recipe: Recipe,
    patches: Patches,
    validation: Sequence[Patch],
    checkpoint: Path,
    device: torch.device,
    on_step: OnStep,
) -> tuple[nn.Module, History]:
    """Train, going on from `checkpoint` if it exists, and give the best epoch's network.

    Every epoch has its own seed, so a resumed run ends where an unbroken one would.
    """
    torch.manual_seed(recipe.seed)
    network = NETWORKS[recipe.network]().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimisers = _optimisers(recipe, network)
    history, best = History(), {}
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(saved["network"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        history, best = History(**saved["history"]), saved["best"]

    steps = recipe.steps_per_epoch or math.ceil(patches.grid_size / recipe.batch)
    total = steps * recipe.epochs
    for epoch in range(len(history.validation), recipe.epochs):
        if recipe.patience and history.epochs_since_best >= recipe.patience:
            break
        rng = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        stream, losses = patches.stream(rng), []
        for step in range(epoch * steps, (epoch + 1) * steps):
            _prepare_step(recipe, network, optimisers, (step + 0.5) / total)
            loss = _loss(recipe, network, list(islice(stream, recipe.batch)), device)
            loss.backward()  # type: ignore[no-untyped-call]
            for optimiser in optimisers:
                optimiser.step()
            losses.append(loss.item())
            on_step(step + 1, total, history)
        if not np.isfinite(losses).all():
            raise CartoCellError("Training diverged. Start again with a lower `rate`.")
        history.training.append(float(np.mean(losses)))
        history.validation.append(_validate(recipe, network, validation, device))
        if history.epochs_since_best == 0:
            best = {name: value.clone() for name, value in network.state_dict().items()}
        with replacing(checkpoint) as partial:
            states = [optimiser.state_dict() for optimiser in optimisers]
            saved = {"network": network.state_dict(), "optimisers": states, "best": best}
            torch.save(saved | {"history": vars(history)}, partial)
    network.load_state_dict(best)
    return network.eval(), history


def pick_device(wanted: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda` for torch."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "it finds no NVIDIA GPU" if torch.version.cuda else "it is a CPU-only build"
        raise UsageError(f"torch {torch.__version__} cannot use CUDA: {cause}. Give --device cpu.")
    return torch.device("cuda")


def _optimisers(recipe: Recipe, network: nn.Module) -> list[torch.optim.Optimizer]:
    if recipe.network == "paper":
        return [torch.optim.Adam(network.parameters(), recipe.rate, eps=1e-7)]
    kernels = [p for p in network.parameters() if p.shape[2:] == (3, 3, 3)]
    others = [p for p in network.parameters() if p.shape[2:] != (3, 3, 3)]
    return [
        Muon(kernels, recipe.rate, weight_decay=0.05),
        torch.optim.AdamW(others, recipe.rate, weight_decay=0.01),
    ]


def _prepare_step(
    recipe: Recipe, network: nn.Module, optimisers: Sequence[torch.optim.Optimizer], done: float
) -> None:
    network.train().zero_grad()
    if recipe.network == "paper":
        return
    rate = recipe.rate * min(done / _WARM_UP_SHARE, 1, (1 - done) / (1 - _HELD_SHARE))
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
    # A few patches give noisy batch statistics, so the end is trained as inference runs.
    if done > _FROZEN_STATISTICS_FROM:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm3d):
                module.eval()


def _loss(
    recipe: Recipe, network: nn.Module, batch: Sequence[Patch], device: torch.device
) -> Tensor:
    images, targets = (
        torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True)
    )
    logits = network(images[:, None].contiguous(memory_format=torch.channels_last_3d))
    weights = torch.tensor(list(recipe.map_weights.values()), device=device)
    return functional.binary_cross_entropy_with_logits(
        logits, targets, weight=(weights / weights.mean())[:, None, None, None]
    )


@torch.no_grad()
def _validate(
    recipe: Recipe, network: nn.Module, patches: Sequence[Patch], device: torch.device
) -> float:
    network.eval()
    batches = [patches[i : i + recipe.batch] for i in range(0, len(patches), recipe.batch)]
    losses = [_loss(recipe, network, batch, device).item() for batch in batches]
    return float(np.average(losses, weights=[len(batch) for batch in batches]))
