"""The `report` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cartocell_bmz.cli import options


@options.taking(options.REPORTING, options.GROUPS)
def report(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A results folder.")],
    ratings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.csv", help="Polarity ratings to take in. Repeatable."),
    ] = None,
    images: options.MovedTo = None,
    config: options.Config = None,
    **given: Any,
) -> None:
    """Rebuild statistics and report with any corrections, and segment nothing again.

    Options are kept for the next time. An empty value, such as --control "", clears one.
    """
    from cartocell_bmz.batch.rebuild import rebuild_report
    from cartocell_bmz.batch.settings import ReportSettings, Settings
    from cartocell_bmz.io.config import load_config

    asked = load_config(Settings, config, **given)
    changes = asked.model_dump(include=asked.model_fields_set & ReportSettings.model_fields.keys())
    options.finish(rebuild_report(output, ratings or [], images=images, **changes), output)
