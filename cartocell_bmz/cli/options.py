"""Options that several commands share, and the options that come from the settings."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from importlib.util import find_spec
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, echo

from cartocell_bmz.core.errors import UsageError, how_to_add

if TYPE_CHECKING:
    import pandas as pd

Output = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Delete earlier results that this run replaces or leaves out.")
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Settings from a file. Options win over it.")
]
MovedTo = Annotated[
    Path | None, Option("--images", metavar="FOLDER", help="Where the images are, if they moved.")
]


def with_settings_options(
    command: Callable[..., None], name: str, arguments: Sequence[str]
) -> Callable[..., None]:
    """Put a command's options from `settings.commands` in place of its `**given`, if it has that.

    Each reaches `given` as None unless the user sets it. Loading them takes as long as all the
    rest of `--help`, so it is done only if the command's `name` is among the `arguments`.
    """
    own = list(signature(command).parameters.values())
    if not own or own[-1].kind != Parameter.VAR_KEYWORD:
        return command
    parameters = own[:-1]
    if set(name.split()) <= set(arguments):
        from cartocell_bmz.settings.commands import describe_options

        for option in describe_options(name):
            names = f"{option.flag}/{option.opposite}" if option.opposite else option.flag
            declared = Option(
                names,
                metavar=option.metavar or None,
                help=option.help,
                show_default=option.default_text or False,
            )
            annotation = Annotated[option.value_type | None, declared]  # type: ignore[name-defined]
            parameters.append(
                Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )

    @wraps(command)
    def call(**values: Any) -> None:
        command(**values)

    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def report_outcome(images: "pd.DataFrame", output: Path) -> None:
    """Say where the report is, and exit with 1 if an image failed."""
    failed = int((images["status"] == "failed").sum())
    after = (
        f"Open {output / 'report.html'}"
        if "source" in images
        else f"After the last shard, run: cartocell-bmz report {output}"
    )
    echo(f"{len(images) - failed} of {len(images)} images done. {after}")
    if failed:
        first = images.loc[images["status"] == "failed", "reason"].iloc[0]
        echo(f"{failed} failed; images.csv lists them. The first: {first}", err=True)
        raise Exit(1)


def has_train_extra() -> bool:
    """Say whether training, import and the official package test can run."""
    return all(map(find_spec, ("torch", "onnx", "h5py", "bioimageio", "sklearn", "timm")))


def require_train_extra() -> None:
    """Stop with the command that installs it."""
    if not has_train_extra():
        raise UsageError(f"This needs the train extra. To add it, {how_to_add('train')}.")


def with_head_start(
    inputs: Sequence[Path], module: str, config: Path | None, given: Mapping[str, Any]
) -> AbstractContextManager[None]:
    """Start the workers before the slow imports, unless options may ask for other workers."""
    from cartocell_bmz.batch.launch import head_start

    may_ask_for_others = config or any(map(given.get, ("workers", "slurm", "scheduler")))
    if may_ask_for_others or module in sys.modules:
        return nullcontext()
    return head_start(inputs, module)
