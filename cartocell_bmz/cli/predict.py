"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

from cartocell_bmz.cli import options


def predict(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Stacks, or folders.")],
    output: options.Output,
    channel: options.Channel = None,
    voxel_size: options.VoxelSize = None,
    force_voxel_size: options.ForceVoxelSize = None,
    axes: options.Axes = None,
    cell_size: options.CellSize = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A model's name or package.", show_default="cysts"),
    ] = None,
    device: options.Device = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find every cell and lumen in 3D stacks."""
    from cartocell_bmz.batch.predict import predict as run
    from cartocell_bmz.batch.settings import Settings
    from cartocell_bmz.io.config import load_config

    settings = load_config(
        Settings,
        config,
        channel=channel or None,
        voxel_size=voxel_size,
        force_voxel_size=force_voxel_size,
        axes=axes,
        cell_size=cell_size,
        model=model,
        device=device,
    )
    images = run(inputs, output, settings, overwrite=overwrite)
    failed = int((images["status"] == "failed").sum())
    typer.echo(f"{len(images) - failed} of {len(images)} images done. Results are in {output}")
    if failed:
        typer.echo(f"{failed} failed: {output / 'images.csv'} says why.", err=True)
        raise typer.Exit(1)
