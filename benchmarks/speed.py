"""Time `predict` on one cyst, start-up included: python benchmarks/speed.py. Linux only."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import real_data

RUNS = 5


def main():
    """Run the command on two cores, and print its median time and peak memory."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    command = [sys.executable, "-m", "cartocell_bmz"]
    with tempfile.TemporaryDirectory() as folder:
        image = real_data.CYST
        if not image.exists():
            subprocess.run([*command, "simulate", "--count", "1", "-o", folder], check=True)
            image = Path(folder, "images", "cyst_0000.tif")
        command += ["predict", image, "--voxel-size", *map(str, real_data.CYST_VOXEL_SIZE)]
        seconds = []
        for run in range(RUNS):
            start = time.perf_counter()
            subprocess.run(
                [*command, "-o", Path(folder, str(run))], check=True, capture_output=True
            )
            seconds.append(time.perf_counter() - start)
    peak_gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(
        f"{image.name}: median {statistics.median(seconds):.1f} s of {RUNS} runs "
        f"({min(seconds):.1f} to {max(seconds):.1f}), peak {peak_gib:.2f} GiB"
    )


if __name__ == "__main__":
    main()
