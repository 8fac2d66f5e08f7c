"""The `info` command."""

import platform
from pathlib import Path
from typing import Annotated

import typer

from cartocell_bmz import __version__
from cartocell_bmz.cli import options


def info(
    file: Annotated[Path | None, typer.Argument(help="An image file.")] = None,
    axes: options.Axes = None,
) -> None:
    """Show what is read from a file or, with no file, versions and the GPU's state."""
    if file:
        _describe_file(file, axes)
    else:
        _describe_installation()


def _describe_file(file: Path, axes: str | None) -> None:
    from cartocell_bmz.io.images import list_sources, naming

    with naming(file):
        sources = list_sources(file, axes)
    for source in sources:
        if source.problem:
            typer.echo(f"{file} {source.part}\n  {source.problem}")
            continue
        steps = [f"{step:g}" if step else "?" for step in source.stated_voxel_size]
        advice = "; give --voxel-size Z Y X" if "?" in steps else ""
        typer.echo(f"{file} {source.part}".rstrip())
        typer.echo(f"  Voxels (z, y, x): {' x '.join(map(str, source.shape))}, {source.dtype}")
        typer.echo(f"  Voxel size (z, y, x): {' x '.join(steps)} µm{advice}")
        typer.echo(f"  Channels: {source.channel_list}")


def _describe_installation() -> None:
    from cartocell_bmz.runtime.model import load_model
    from cartocell_bmz.runtime.package import installed_models, user_model_folder

    engine = load_model().engine
    typer.echo(
        f"cartocell-bmz {__version__}, Python {platform.python_version()}, {platform.platform()}"
    )
    typer.echo(f"Engine: {engine.name}, {engine.precision}")
    typer.echo(f"Device taken by auto: {engine}")
    typer.echo(f"Train extra: {'installed' if options.has_train_extra() else 'not installed'}")
    typer.echo(f"Models: {', '.join(installed_models())}")
    typer.echo(f"Folder for imported models: {user_model_folder()}")
