"""Fine-tune on one real organoid stack: python benchmarks/fine_tuning.py [OPTION...].

The other three are scored. Without their labels, they are also what self-training gets.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import real_data
from speed import COMMAND

LABELLED = "t301"
OTHERS = ("t289", "t303", "t305")


def main():
    """Run `train`, which prints the scores."""
    with tempfile.TemporaryDirectory() as name:
        folder, start = Path(name), time.monotonic()
        parts = {"labelled": [LABELLED], "held-out": OTHERS, "unlabelled": OTHERS}
        for part, times in parts.items():
            (folder / part).mkdir()
            kinds = ["image"] if part == "unlabelled" else ["image", "labels"]
            for file in (f"{each}_{kind}.tif" for each in times for kind in kinds):
                shutil.copy(real_data.DATA / "organoid" / file, folder / part)
        options = ["--held-out", "held-out", "--unlabelled", "unlabelled", *sys.argv[1:]]
        subprocess.run(
            [*COMMAND, "train", "labelled", "-o", "run", *options], cwd=folder, check=True
        )
    print(f"{(time.monotonic() - start) / 60:.1f} minutes in all")


if __name__ == "__main__":
    main()
