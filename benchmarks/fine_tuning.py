"""Fine-tune on one real organoid stack, and score the rest: python benchmarks/fine_tuning.py."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import real_data

COMMAND = [sys.executable, "-m", "cartocell_bmz"]
RUNS = {
    "fine-tuning": ({"labelled": ["t301"], "held-out": ["t289", "t303", "t305"]}, []),
    "self-training": (
        {"labelled": ["t301"], "unlabelled": ["t289", "t303"], "held-out": ["t305"]},
        ["--unlabelled", "unlabelled", "--epochs", "2"],
    ),
}


def run(parts, options):
    """Lay the stacks out, and run `train`, which prints the scores."""
    with tempfile.TemporaryDirectory() as name:
        folder, start = Path(name), time.monotonic()
        for part, times in parts.items():
            (folder / part).mkdir()
            kinds = ["image"] if part == "unlabelled" else ["image", "labels"]
            for file in (f"{each}_{kind}.tif" for each in times for kind in kinds):
                shutil.copy(real_data.DATA / "organoid" / file, folder / part)
        command = ["train", "labelled", "-o", "run", "--held-out", "held-out", *options]
        subprocess.run([*COMMAND, *command], cwd=folder, check=True)
    print(f"{(time.monotonic() - start) / 60:.1f} minutes in all")


def main():
    """Do each run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RUNS)
    only = parser.parse_args().only
    for name in [only] if only else RUNS:
        run(*RUNS[name])


if __name__ == "__main__":
    main()
