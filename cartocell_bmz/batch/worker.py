"""A worker process: it takes pickled functions from its parent's pipe, and returns their results.

Its arguments are its parent's process id, and modules to import while it waits. While it works on a
function, it may ask the parent to run a network on the GPU.
"""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from importlib import import_module
from threading import Lock, Thread
from typing import Any

import psutil


def serve() -> None:
    """Work until the parent closes the pipe or dies."""
    # Ctrl-C is the parent's to handle. Libraries that print must not write into the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    parent, *modules = sys.argv[1:]
    Thread(target=_end_with, args=[int(parent)], daemon=True).start()
    gc.set_threshold(50_000)
    from cartocell_bmz.runtime import shared_gpu

    for name in modules:
        import_module(name)
    one_thread_at_a_time = Lock()

    def exchange(message: object, *, is_result: bool = False) -> Any:
        with one_thread_at_a_time:
            pickle.dump((is_result, message), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            return pickle.load(sys.stdin.buffer)

    shared_gpu.ask_owner = exchange
    with suppress(EOFError, BrokenPipeError), replies:
        work = pickle.load(sys.stdin.buffer)
        while True:
            work = exchange(work(), is_result=True)


def _end_with(parent: int) -> None:
    """Fiji's Cancel kills only the parent, and a large image could keep us busy for minutes."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


if __name__ == "__main__":
    serve()
