"""A worker process: it takes pickled tasks from its parent's pipe, and returns outcomes."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress


def serve() -> None:
    """Work until the parent closes the pipe or dies."""
    # Ctrl-C is the parent's to handle. Libraries that print must not write into the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    gc.set_threshold(50_000)
    from cartocell_bmz.batch.task import perform

    with suppress(EOFError, BrokenPipeError), replies:
        while True:
            pickle.dump(perform(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


if __name__ == "__main__":
    serve()
