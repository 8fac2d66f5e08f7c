"""The `demo` command."""

from pathlib import Path

from cartocell_bmz.cli import options
from cartocell_bmz.cli.predict import predict


def demo(
    output: options.Output = Path("cartocell-demo"), overwrite: options.Overwrite = False
) -> None:
    """Simulate an experiment with a treatment whose effects are known, and analyse it."""
    from cartocell_bmz.simulate.files import write_experiment

    simulated = output / "simulated"
    write_experiment(simulated, overwrite=overwrite)
    design = {"samples": simulated / "samples.csv", "control": "control", "primary": ["height_um"]}
    roles = {
        "channel": ["outlines"],
        "nuclei": "nuclei",
        "apical": "apical",
        "positive": ["marker"],
    }
    predict([simulated / "stained"], output, None, overwrite, top="last", **design, **roles)
