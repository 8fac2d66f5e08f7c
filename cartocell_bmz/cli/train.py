"""The `train` command."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from cartocell_bmz.choices import Network
from cartocell_bmz.cli import options
from cartocell_bmz.errors import UsageError

if TYPE_CHECKING:
    from cartocell_bmz.train.loop import History


@options.taking(options.READING, options.SCALE)
def train(
    output: options.Output,
    images: Annotated[
        Path | None, Option(metavar="FOLDER", help="Stacks. Without them it trains on simulation.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FOLDER", help="Cell labels, named as the stacks are.")
    ] = None,
    name: Annotated[str, Option(help="The new model's name.")] = "my-cysts",
    network: Annotated[Network | None, Option(help="Which U-Net.", show_default="compact")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs to run.")] = None,
    seed: Annotated[int | None, Option(help="Decides all that is random.")] = None,
    device: options.Device = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="The recipe.")] = None,
    overwrite: options.Overwrite = False,
    **given: Any,
) -> None:
    """Train a model and save it as a tested package. Repeat the command to resume."""
    if (images is None) != (labels is None):
        raise UsageError("Give both --images and --labels, or neither to train on simulation.")
    options.require_train_extra()
    from cartocell_bmz.batch.settings import ImageSettings
    from cartocell_bmz.io.config import load_config
    from cartocell_bmz.train.labelled_patches import load_pairs
    from cartocell_bmz.train.recipe import Recipe
    from cartocell_bmz.train.workflow import train_model

    recipe = load_config(Recipe, config, network=network, epochs=epochs, seed=seed)
    reading = load_config(ImageSettings, None, **given)
    stacks = load_pairs(images, labels, reading) if images and labels else []
    package = train_model(
        output, name, recipe, stacks, device or "auto", _Progress(), overwrite=overwrite
    )
    typer.echo(f"Wrote {package}. Give that path to --model.")


class _Progress:
    """Prints a line now and then, which suits a cluster's log as well as a terminal."""

    _SECONDS_BETWEEN_LINES = 20

    def __init__(self) -> None:
        self._last: tuple[int, float] | None = None

    def __call__(self, step: int, total: int, history: "History") -> None:
        now, line = time.monotonic(), f"Epoch {len(history.training) + 1}, step {step}/{total}"
        if history.training:
            line += f", loss {history.training[-1]:.4f}, validation {history.validation[-1]:.4f}"
        if self._last:
            steps, seconds = step - self._last[0], now - self._last[1]
            if seconds < self._SECONDS_BETWEEN_LINES and step < total:
                return
            line += f", about {(total - step) * seconds / steps / 60:.0f} min to the last step"
        self._last = step, now
        typer.echo(line, err=True)
