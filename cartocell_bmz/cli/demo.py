"""The `demo` command."""

from pathlib import Path

import typer

from cartocell_bmz.cli import options
from cartocell_bmz.cli.evaluate import evaluate
from cartocell_bmz.cli.predict import predict


def demo(
    output: options.Output = Path("cartocell-demo"), overwrite: options.Overwrite = False
) -> None:
    """Simulate three cysts, segment them and score the result."""
    from cartocell_bmz.batch.simulate import write_samples

    simulated, results = output / "simulated", output / "results"
    write_samples(simulated, range(3), overwrite=overwrite)
    predict([simulated / "images"], results, overwrite=overwrite)
    evaluate(simulated, results)
    typer.echo(f"Look at the pictures in {results / 'figures' / 'overlays'}")
