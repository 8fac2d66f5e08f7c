"""Running tasks on Dask: on a scheduler that is there already, or in Slurm jobs of our own."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from cartocell_bmz.batch.task import Outcome, Task, outcome_of_lost_worker, perform
from cartocell_bmz.core.errors import CartoCellError, UsageError, how_to_add
from cartocell_bmz.settings.sections import RunningSettings

_SECONDS_BETWEEN_CHECKS = 10

_log = logging.getLogger(__name__)


def on_dask(
    tasks: Iterator[Task[Any]], settings: RunningSettings, output: Path
) -> Generator[Outcome, None, None]:
    """Yield outcomes as they finish. Workers must see the inputs under the same paths."""
    try:
        import distributed

        from cartocell_bmz.batch.slurm import check_jobs_alive, slurm_cluster
    except ImportError as error:
        raise UsageError(
            f"This needs the cluster extra. To add it, {how_to_add('cluster')}."
        ) from error
    with ExitStack() as stack:
        cluster = stack.enter_context(slurm_cluster(settings, output)) if settings.slurm else None
        client = stack.enter_context(_connect(cluster or settings.scheduler))
        busy: dict[Any, Task[Any]] = {}
        while True:
            # One image a worker keeps memory flat, and lets a death take no other image with it.
            worker_count = max(len(client.nthreads()), 1)
            while len(busy) < worker_count and (task := next(tasks, None)):
                task = replace(task, threads=settings.slurm_cores if settings.slurm else 0)
                busy[client.submit(perform, task, pure=False)] = task
            if not busy:
                return
            try:
                finished = distributed.wait(
                    list(busy), _SECONDS_BETWEEN_CHECKS, "FIRST_COMPLETED"
                ).done
            except TimeoutError:
                if not client.nthreads():
                    _log.info("Waiting for workers.")
                    if cluster:
                        check_jobs_alive(cluster, output)
                continue
            for future in finished:
                yield _outcome(future, busy.pop(future))


def _connect(target: Any) -> Any:
    from distributed import Client

    is_file = isinstance(target, str) and target.lower().endswith(".json")
    if is_file and not Path(target).is_file():
        raise UsageError(f"The scheduler file {target} does not exist. Start the scheduler first.")
    try:
        return Client(**{"scheduler_file" if is_file else "address": target}, timeout=15)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UsageError(f"Cannot reach the Dask scheduler at {target}: {error}") from error


def _outcome(future: Any, task: Task[Any]) -> Outcome:
    from distributed import KilledWorker

    try:
        outcome: Outcome = future.result()
    except KilledWorker:
        return outcome_of_lost_worker(task)
    except Exception as error:  # Whatever the cluster raises, the images so far are safe.
        raise CartoCellError(
            f"The cluster failed ({error!r}). Check that its workers have this version of "
            "cartocell-bmz, then run the same command to go on."
        ) from error
    return outcome
