"""The `fiji` commands."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Use it from Fiji or ImageJ.", no_args_is_help=True)


@app.command()
def install(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Fiji's or ImageJ's own, with plugins in it.")
    ],
) -> None:
    """Put the plugin, the macro and both model packages into Fiji or ImageJ."""
    from cartocell_bmz.adapters.fiji.install import install_into

    install_into(folder)
    typer.echo(f"Installed into {folder}. Restart it, and look under Plugins > CartoCell.")
