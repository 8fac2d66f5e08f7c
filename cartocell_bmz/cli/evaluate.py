"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from cartocell_bmz.cli import options
from cartocell_bmz.errors import UsageError


def evaluate(
    truth: Annotated[Path, typer.Argument(help="True labels: a file or a folder.")],
    found: Annotated[Path, typer.Argument(help="Found labels, or a results folder.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.csv", help="Also save each image's scores."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score found cells against true ones."""
    from cartocell_bmz.batch.evaluate import evaluate as score
    from cartocell_bmz.io.tables import write_csv

    if output and output.exists() and not overwrite:
        raise UsageError(f"{output} exists. Give another name with -o, or --overwrite.")
    table = score(truth, found)
    pooled = table[table["image"] == ""].drop(columns="image")
    short = {"true_positives": "TP", "false_positives": "FP", "false_negatives": "FN", "iou": "IoU"}
    typer.echo(f"Images pooled: {table['image'].nunique() - 1}")
    typer.echo(pooled.rename(columns=short).round(3).to_string(index=False, na_rep="-"))
    if output:
        write_csv(output, table)
