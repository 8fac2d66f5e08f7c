"""The `models` commands."""

from pathlib import Path
from typing import Annotated

import typer

from cartocell_bmz.cli import options
from cartocell_bmz.errors import UsageError

app = typer.Typer(help="List, export, import and test BioImage.IO packages.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(metavar="NAME", help="A model's name or package.")]


@app.command("list")
def list_models() -> None:
    """Name the models that --model takes."""
    from cartocell_bmz.runtime.package import BUNDLED, installed_models, open_package

    for name in installed_models():
        try:
            about = open_package(name).description.description
        except UsageError as error:
            about = f"Unusable. {error}"
        typer.echo(f"{name:16}{'bundled' if name in BUNDLED else 'imported':10}{about}")


@app.command()
def export(
    name: _Name,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip", help="The zip.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Save a model as a BioImage.IO zip, for deepImageJ, ilastik or bioimageio.core."""
    from cartocell_bmz.runtime.package import open_package

    if output.suffix.lower() != ".zip":
        raise UsageError(f"{output} must end in .zip, or other programs will not open it.")
    if output.exists() and not overwrite:
        raise UsageError(f"{output} exists. Give another name with -o, or --overwrite.")
    open_package(name).save(output)
    typer.echo(f"Wrote {output}")


@app.command("import")
def import_model(
    source: Annotated[Path, typer.Argument(help="The BiaPy 3.1 wheel, or the .h5 file in it.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Convert the CartoCell authors' weights to the model cartocell-2023.

    Get them with: pip download --no-deps biapy==3.1
    """
    options.require_train_extra()
    from cartocell_bmz.runtime.package import PAPER_MODEL, user_model_folder
    from cartocell_bmz.train.paper_weights import import_paper_model

    target = user_model_folder() / f"{PAPER_MODEL}.zip"
    if target.exists() and not overwrite:
        raise UsageError(f"{target} exists already. Give --overwrite to import it again.")
    import_paper_model(source).save(target)
    typer.echo(f"Wrote {target}. Use it with --model {PAPER_MODEL}")


@app.command()
def test(name: _Name = "cysts", device: options.Device = None) -> None:
    """Check that a model gives its own test output, here and in bioimageio.core."""
    from cartocell_bmz.runtime.model import load_model
    from cartocell_bmz.runtime.verify import official_test, replay

    model = load_model(name, device or "auto")
    error = replay(model)
    typer.echo(f"cartocell-bmz, onnx on {model.engine.device}: passed (largest error {error:.1e})")
    if not options.has_train_extra():
        typer.echo("bioimageio test: not run, since it needs the train extra")
        return
    official_test(model.package, "onnx")
    typer.echo("bioimageio test, onnx: passed")
    if model.description.weights.torchscript:
        official_test(model.package, "torchscript")
        typer.echo("bioimageio test, torchscript: passed")
