"""Time `predict` on two cores, start-up and report included: python benchmarks/speed.py.

Linux only. Memory is the peak of the command and its workers together.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import real_data

COMMAND = [sys.executable, "-m", "cartocell_bmz"]


def timed(*arguments):
    """Give the seconds and the GiB of one command."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([*COMMAND, *arguments], **quiet) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in [run, *run.children()]))
            time.sleep(0.02)
    assert run.returncode == 0
    return time.perf_counter() - start, peak / 2**30


def predict(source):
    """Time one run of `predict`."""
    with tempfile.TemporaryDirectory() as output:
        sizes = map(str, real_data.CYST_VOXEL_SIZE)
        return timed("predict", source, "-o", output, "--voxel-size", *sizes)


def simulated(folder, *options):
    """Simulate one stack, and give its path."""
    subprocess.run(
        [*COMMAND, "simulate", "--count", "1", "-o", folder, *options],
        check=True,
        capture_output=True,
    )
    return next(Path(folder, "images").iterdir())


def main():
    """Print one line per workload."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["cyst", "field", "batch"])
    workloads = parser.parse_args().workloads
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        cyst = real_data.CYST if real_data.CYST.exists() else simulated(Path(folder, "one"))
        if "cyst" in workloads:
            seconds, peaks = zip(*(predict(cyst) for _ in range(5)), strict=True)
            print(
                f"{cyst.name}: median {statistics.median(seconds):.1f} s of 5, {max(peaks):.2f} GiB"
            )
        if "field" in workloads:
            print(
                "A field of 30 cysts: {:.0f} s, {:.2f} GiB".format(
                    *predict(simulated(Path(folder, "field"), "--field"))
                )
            )
        for count in (4, 40) if "batch" in workloads else ():
            copies = Path(folder, str(count))
            copies.mkdir()
            for number in range(count):
                shutil.copy(cyst, copies / f"{number}.tif")
            print("{} copies of the cyst: {:.0f} s, {:.2f} GiB".format(count, *predict(copies)))


if __name__ == "__main__":
    main()
