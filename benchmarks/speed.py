"""Time the whole job against the paper's recipe, on two cores: python benchmarks/speed.py.

Linux only, with the train extra. Memory is the peak of a command and its workers together. What it
makes once, such as the workloads and BiaPy's environment, is kept in build/speed.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import CORES, KEPT, analysed, kept, pip, timed

os.sched_setaffinity(0, CORES)

import torch
import workloads

from cartocell_bmz.segment.model import open_package
from cartocell_bmz.train.cysts.networks import PaperUNet
from cartocell_bmz.train.cysts.start_model import read_network_weights
from cartocell_bmz.train.importers.paper_weights import import_paper_model

HERE = Path(__file__).parent
CYSTS = 100


def copies(count):
    """Give a folder with that many copies of the cyst."""
    return kept(
        f"copies-{workloads.CYST_KIND}-{count}", lambda folder: workloads.copies(folder, count)
    )


def print_stages(run):
    """Print the stages in the last line of JSON of a script. Give their sum, and the cells."""
    result = json.loads([line for line in run.said.splitlines() if line.startswith('{"')][-1])
    stages = result["stages"]
    print("   ", ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in stages.items()))
    return sum(stages.values()), result.get("cells")


def paper_package(path):
    """Convert the authors' weights."""
    pip(sys.executable, "download", "--no-deps", "--dest", KEPT, "biapy==3.1")
    import_paper_model(next(KEPT.glob("biapy-3.1-*.whl"))).save(path)


def environment(folder, *requirements):
    """Install into a new environment."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip(folder / "bin" / "python", "install", *requirements)


def cysts():
    """Time the paper's recipe, BiaPy and `predict`. The first two, being slow, get one copy."""
    package, image = kept("paper.zip", paper_package), next(copies(1).iterdir())
    ours = analysed("predict", copies(CYSTS), *workloads.OPTIONS_FOR_COPIES, runs=3)
    run = timed(sys.executable, HERE / "paper_recipe.py", image, package)
    print(f"(a) The paper's recipe on one cyst, start included: {run}")
    recipe, cells = print_stages(run)
    print(f"    {recipe:.1f} s a cyst without the start; {cells} cells")
    print(f"(b) predict on {CYSTS} copies, median of 3 with equal tables: {ours}")
    print_against(ours, recipe)
    for option in ("--precision=float32", "--engine=onnxruntime"):
        run = analysed("predict", copies(CYSTS), *workloads.OPTIONS_FOR_COPIES, option)
        print(f"(b) with {option}: {run}")
        print_against(run, recipe)


def stages():
    """Print where one core spends its time."""
    command = [sys.executable, HERE / "stages.py"]
    arguments = "predict", copies(CYSTS), *workloads.OPTIONS_FOR_COPIES
    print(f"{CYSTS} copies on one core:")
    print_stages(analysed(*arguments, command=command, cores=CORES[:1]))


def print_against(run, recipe):
    """Print the time for each cyst, and the cells that were found in them."""
    each, cells = run.seconds / CYSTS, set(re.findall(r"(\d+) cells", run.said))
    print(f"    {each:.3f} s a cyst, {recipe / each:.0f} times as fast as (a); cells:", *cells)


def biapy():
    """Time BiaPy's workflow on one copy."""
    python = kept(
        "biapy",
        lambda folder: environment(
            folder, f"torch=={torch.__version__.partition('+')[0]}", "biapy==3.7.1"
        ),
    )
    network = PaperUNet().eval()
    network.load_state_dict(read_network_weights(open_package(kept("paper.zip", paper_package)))[1])
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(copies(1), Path(folder, "x"))
        torch.jit.trace(network, torch.zeros(1, 1, 16, 16, 16)).save(f"{folder}/network.pth")
        run = timed(python / "bin" / "python", HERE / "biapy_workflow.py", folder)
    print(f"BiaPy on one cyst, start included: {run}")
    print("    {:.1f} s a cyst without the start; {} cells".format(*print_stages(run)))


def start():
    """Time the first commands after a fresh, plain install, with no cache of any kind."""
    with tempfile.TemporaryDirectory() as folder:
        environment(Path(folder), HERE.parent)
        command = ["env", f"XDG_CACHE_HOME={folder}/cache", Path(folder, "bin", "cartocell-bmz")]
        first = analysed("predict", copies(1), *workloads.OPTIONS_FOR_COPIES, command=command)
        later = analysed(
            "predict", copies(1), *workloads.OPTIONS_FOR_COPIES, command=command, runs=3
        )
        seconds = []
        for _ in range(5):
            begun = time.perf_counter()
            subprocess.run([*command, "--help"], check=True, capture_output=True)
            seconds.append(time.perf_counter() - begun)
    print(f"The first cyst: {first}. Later: {later}. --help: {statistics.median(seconds):.2f} s")


PARTS = {part.__name__: part for part in (cysts, stages, biapy, start)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    print(f"The cyst is {workloads.CYST_KIND}.")
    for name in parser.parse_args().only:
        PARTS[name]()
