"""The `review` command."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from cartocell_bmz.cli import options
from cartocell_bmz.core.errors import UsageError, how_to_add


def review(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A results folder.")],
    blind: Annotated[
        bool, typer.Option("--blind", help="Hide each cyst's condition and its image's name.")
    ] = False,
    images: options.MovedTo = None,
) -> None:
    """Proofread cysts in napari, the least certain first. Closing it rebuilds the report."""
    if not find_spec("napari"):
        raise UsageError(f"This needs napari. To add it, {how_to_add('napari')}.")
    from cartocell_bmz.analyses.cysts.proofreading import ProofreadingSession
    from cartocell_bmz.analyses.registry import rebuild_folder

    session = ProofreadingSession(output, images)
    try:
        # Qt would abort the whole process.
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            raise UsageError("There is no screen to open napari on. Run this on a desktop.")
        from cartocell_bmz.adapters.napari.proofreader import run_proofreader

        run_proofreader(session, blind=blind)
    finally:
        session.close()
    options.report_outcome(rebuild_folder(output, {}), output)
