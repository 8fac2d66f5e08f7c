"""Where `predict` or `polarity` spends its time, on one core: python stages.py ARGUMENTS.

It runs the command in this process with a clock round each stage, and prints the seconds as JSON.
"""

import json
import sys
import time
from collections import Counter
from concurrent.futures import Executor, Future

START = time.perf_counter()

from cartocell_bmz.analyses.cysts import measuring, predict
from cartocell_bmz.analyses.polarity import analysis, classify
from cartocell_bmz.batch import launch, run, task
from cartocell_bmz.batch.analysis import Analysis
from cartocell_bmz.cli.main import main
from cartocell_bmz.io.source import Source
from cartocell_bmz.polarity import classifier
from cartocell_bmz.runtime.openvino_backend.engine import OpenVinoEngine
from cartocell_bmz.segment import pipeline

STAGES = [
    (predict, "model_for", "starting"),
    (analysis, "model_for", "starting"),
    (Source, "read_channels", "reading"),
    (predict, "find_cells", "detection and contrast"),
    (OpenVinoEngine, "__call__", "network"),
    (pipeline, "decode_cells", "decoding"),
    (pipeline, "score_cells", "decoding"),
    (pipeline, "find_anatomy", "measuring"),
    (measuring, "measure_annotated", "measuring"),
    (predict, "measure_image", "pictures and files"),
    (classify, "measure_spheroids", "measuring"),
    (classifier.Classifier, "vote", "trees and pictures"),
    (analysis, "classify_stack", "pictures and files"),
    (Analysis, "rebuild", "report"),
]
seconds, inner = Counter(starting=time.perf_counter() - START), [0.0]


def clocked(function, stage):
    """Count a function's time, less that of the stages within it."""

    def timed(*arguments, **options):
        start = time.perf_counter()
        inner.append(0.0)
        result = function(*arguments, **options)
        took = time.perf_counter() - start
        seconds[stage] += took - inner.pop()
        inner[-1] += took
        return result

    return timed


class AtOnce(Executor):
    """Stands in for the threads that read and draw, since one set of clocks cannot time two."""

    def submit(self, function, *arguments, **options):
        """Do the work now."""
        future = Future()
        future.set_result(function(*arguments, **options))
        return future


if __name__ == "__main__":
    for owner, name, stage in STAGES:
        setattr(owner, name, clocked(getattr(owner, name), stage))
    predict.ThreadPoolExecutor = measuring.ThreadPoolExecutor = lambda _: AtOnce()
    launch.fitting_workers = lambda *_: 1
    run.on_local_processes = lambda tasks, _: map(task.perform, tasks)
    try:
        main(sys.argv[1:])
    except SystemExit as end:
        if end.code:
            raise
    seconds["the rest"] = time.perf_counter() - START - seconds.total()
    print(json.dumps({"stages": seconds}))
