"""Starting worker processes. This imports no science, so it can run before the parent has any."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

import psutil

from cartocell_bmz.core.memory import memory_limit
from cartocell_bmz.core.threads import usable_cores

_BYTES_PER_WORKER = 2**30
_MOST_WORKERS = 32
_FILES_FOR_A_HEAD_START = 4
"""For each worker. With fewer, some workers might not be needed."""
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # Or each thread would keep freed memory of its own.
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
"""On Linux, each large array would otherwise be mapped anew, page by page, which takes a tenth of a
cyst's time."""

Process = subprocess.Popen[bytes]

_started_ahead: list[tuple[int, Process]] = []
"""Those of `head_start` that nobody has taken yet, each with its number of threads."""


def fitting_workers(bytes_of_work: int = 0) -> int:
    """Take a worker for each core, as far as memory is free for that many with their work."""
    memory = min(psutil.virtual_memory().available, memory_limit())
    cores = min(usable_cores(), psutil.cpu_count(logical=False) or 1)
    return max(1, min(cores, memory // (_BYTES_PER_WORKER + bytes_of_work), _MOST_WORKERS))


def threads_of_each(worker_count: int) -> int:
    """Share the cores among workers."""
    return max(1, usable_cores() // worker_count)


def start_process(threads: int, modules: Sequence[str] = ()) -> Process:
    """Start a worker that imports `modules` at once. With none, any that is ready will do."""
    if not modules:
        while _started_ahead:
            own_threads, process = _started_ahead.pop()
            if own_threads == threads:
                return process
            stop_process(process)
    limits = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        # -P keeps a stray file in the working folder from being imported as a module.
        [sys.executable, "-P", "-m", "cartocell_bmz.batch.worker", str(os.getpid()), *modules],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_KEEP_FREED_MEMORY | os.environ | limits,
    )


def stop_process(process: Process) -> None:
    """End a worker, whatever it is doing."""
    with suppress(OSError), process:
        process.kill()


@contextmanager
def head_start(inputs: Sequence[Path], module: str) -> Iterator[None]:
    """Let workers import a module while this process does too, if the files are one or many."""
    most = fitting_workers()
    enough = _FILES_FOR_A_HEAD_START * most
    files = list(islice(chain.from_iterable(map(_likely_stacks, inputs)), enough))
    try:
        if most > 1 and len(files) in (1, enough):
            count = min(most, len(files))
            threads = threads_of_each(count)
            for _ in range(count):
                _started_ahead.append((threads, start_process(threads, [module])))
        yield
    finally:
        stop_unused()


def has_head_start() -> bool:
    """Say whether a worker is waiting for work."""
    return bool(_started_ahead)


def stop_unused() -> None:
    """End the workers that were given a head start, and turned out not to be needed."""
    while _started_ahead:
        stop_process(_started_ahead.pop()[1])


def _likely_stacks(path: Path) -> Iterable[Path]:
    """Guess quickly, since a wrong guess costs only a second."""
    return [path] if path.suffix else chain(path.glob("*.*"), path.glob("*/*.*"))
