"""A run's model: opened once to settle where it runs, and again in each worker."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from cartocell_bmz.batch.task import ModelChoice, Task
from cartocell_bmz.core.choices import Device, Precision
from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.core.threads import usable_cores
from cartocell_bmz.polarity.classifier import Classifier
from cartocell_bmz.results.records import ModelUsed, are_among
from cartocell_bmz.runtime.cuda import find_driver
from cartocell_bmz.runtime.engine import Compute
from cartocell_bmz.runtime.package import installed_models
from cartocell_bmz.segment.model import Model
from cartocell_bmz.settings.runs import RunSettings

_log = logging.getLogger(__name__)

_Model = TypeVar("_Model", Model, Classifier)
Opener = Callable[[str | Path, Compute], _Model]

_SECONDS_THAT_REPAY_A_GPU = 10
"""The least that a GPU must take off each core. It takes seconds to start CUDA and to plan each
shape of tensor, and the maps have to be sent to the workers."""


def compute_for(
    settings: RunSettings, network_seconds: float, precision: Precision = "auto"
) -> Compute:
    """Give what the user has asked for, with `auto` on the CPU where a GPU would not pay.

    Parameters
    ----------
    settings
        Those of the run.
    network_seconds
        About how long the network would take for all images, on one core.
    precision
        What the analysis asks for.
    """
    compute = Compute(settings.device, settings.engine, precision)
    is_brief = network_seconds / usable_cores() < _SECONDS_THAT_REPAY_A_GPU
    if compute.device == "auto" and is_brief and not settings.is_on_cluster and find_driver():
        return replace(compute, device="cpu", why_not_cuda="this run is too short to gain from it")
    return compute


def choose_model(
    name_or_path: str | Path,
    compute: Compute,
    models: Sequence[Model | Classifier],
    *,
    is_on_cluster: bool,
) -> ModelChoice:
    """Describe a run's model for its workers.

    Parameters
    ----------
    name_or_path, compute
        As the user has asked.
    models
        That model, opened, or each variant of it that some image needs; the usual one first.
    is_on_cluster
        Whether the workers may be on other computers, which choose their own device.
    """
    _log.info("Model '%s' on %s.", models[0].description.name, models[0].compute)
    if name_or_path not in installed_models():
        # A worker on another computer starts in another folder.
        name_or_path = Path(name_or_path).resolve()
    if not is_on_cluster:
        # Or a worker that found the GPU full would go on by itself, on the CPU.
        device: Device = "cuda" if models[0].compute.device == "cuda" else "cpu"
        compute = replace(compute, device=device, is_device_checked=True)
    return ModelChoice(name_or_path, compute, _networks_of(models))


def model_for(task: Task[Any], open_model: Opener[_Model]) -> _Model:
    """Give a task's model, which each worker opens once."""
    assert task.model
    compute = replace(task.model.compute, threads=task.threads)
    chosen = task.model
    model: _Model = _open_once(open_model, chosen.name_or_path, compute, repr(chosen.networks))
    if not are_among(_networks_of([model]), chosen.networks):
        raise CartoCellError(
            f"The model {chosen.name_or_path} changed while the run went on. Run it again."
        )
    return model


def networks_used(*models: Model | Classifier) -> list[ModelUsed]:
    """Give what a record says of the models that ran; first the one that gave the labels."""
    used = _networks_of(models)
    used[0].engine = models[0].engine.name
    used[0].precision = models[0].engine.precision
    return used


@lru_cache(maxsize=1)
def _open_once(
    open_model: Opener[Any], name_or_path: str | Path, compute: Compute, _networks: str
) -> Any:
    return open_model(name_or_path, compute)


def _networks_of(models: Sequence[Model | Classifier]) -> list[ModelUsed]:
    described: list[ModelUsed] = []
    for model in models:
        groups = model.description.groups if isinstance(model, Classifier) else []
        own = [
            ModelUsed(**asdict(n), device=model.compute.device, groups=groups)
            for n in model.networks
        ]
        described += [network for network in own if network not in described]
    return described
