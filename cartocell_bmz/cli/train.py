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
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Folders of stacks with labels, results folders with corrections, or the public "
            "CartoCell data set. With no stacks at all it trains on simulation.",
            show_default=False,
        ),
    ] = None,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="Stacks, for --labels.")] = None,
    labels: Annotated[
        Path | None, Option(metavar="FOLDER", help="Cell labels, named as the stacks are.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Stacks for self-training. Repeatable.")
    ] = None,
    held_out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Stacks with labels to score on.", show_default="a fifth"),
    ] = None,
    name: Annotated[str, Option(help="The new model's name.")] = "my-cysts",
    start: Annotated[
        str | None, Option(metavar="NAME", help="A model, or none.", show_default="cysts")
    ] = None,
    network: Annotated[
        Network | None, Option(help="Which U-Net.", show_default="that of --start")
    ] = None,
    epochs: Annotated[int | None, Option(help="The most epochs for each model.")] = None,
    seed: Annotated[int | None, Option(help="Decides all that is random.")] = None,
    device: options.Device = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="The recipe.")] = None,
    overwrite: options.Overwrite = False,
    **given: Any,
) -> None:
    """Adapt a model to your stacks, score it, and save it as a package. Repeat to resume."""
    if (images is None) != (labels is None):
        raise UsageError("Give both --images and --labels, or neither.")
    options.require_train_extra()
    from cartocell_bmz.batch.datasets import DataSet
    from cartocell_bmz.batch.settings import ImageSettings
    from cartocell_bmz.io.config import load_config
    from cartocell_bmz.train.starting import recipe_and_start
    from cartocell_bmz.train.workflow import Order, train_model

    recipe, package = recipe_and_start(
        config, start=start, network=network, epochs=epochs, seed=seed
    )
    reading, stacks = load_config(ImageSettings, None, **given), DataSet()
    for folder in data or []:
        stacks.add_folder(folder, reading)
    if images and labels:
        stacks.labelled += stacks.pairs(images, labels, reading)
    if unlabelled:
        stacks.add_unlabelled(unlabelled, reading)
    if held_out:
        stacks.add_test_folder(held_out, reading)
    order = Order(output, name, recipe, package, device or "auto")
    path, verdict = train_model(order, stacks, _Progress(), overwrite=overwrite)
    typer.echo(f"{verdict}\nWrote {path}. Give that path to --model.")


class _Progress:
    """Prints a line now and then, which suits a cluster's log as well as a terminal."""

    _SECONDS_BETWEEN_LINES = 20

    def __init__(self) -> None:
        self._last: tuple[int, float] | None = None

    def __call__(self, step: int, total: int, history: "History") -> None:
        now, line = time.monotonic(), f"Epoch {len(history.training) + 1}, step {step}/{total}"
        if history.training:
            line += f", loss {history.training[-1]:.4f}"
        if history.validation:
            line += f", validation {history.validation[-1]:.4f}"
        if self._last and step > self._last[0]:
            steps, seconds = step - self._last[0], now - self._last[1]
            if seconds < self._SECONDS_BETWEEN_LINES and step < total:
                return
            line += f", about {(total - step) * seconds / steps / 60:.0f} min to the last step"
        self._last = step, now
        typer.echo(line, err=True)
