"""Running tasks on Dask: on a scheduler that is there already, or in Slurm jobs of our own."""

import logging
import shlex
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from cartocell_bmz.batch.settings import Settings
from cartocell_bmz.batch.task import Outcome, Task, died, perform
from cartocell_bmz.errors import CartoCellError, UsageError

_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_CHECKS = 10

_log = logging.getLogger(__name__)


def on_dask(
    tasks: Iterator[Task], settings: Settings, output: Path
) -> Generator[Outcome, None, None]:
    """Yield outcomes as they finish. Workers must see the inputs under the same paths."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError(
            'This needs the cluster extra. In the source folder: pip install ".[cluster]"'
        ) from error
    with ExitStack() as stack:
        cluster = _slurm_cluster(stack, settings, output) if settings.slurm else None
        client = stack.enter_context(_connected(cluster or settings.scheduler))
        busy: dict[Any, Task] = {}
        while True:
            # One image a worker keeps memory flat, and lets a death take no other image with it.
            room = max(len(client.nthreads()), 1)
            while len(busy) < room and (task := next(tasks, None)):
                task = replace(task, threads=settings.slurm_cores if settings.slurm else 0)
                busy[client.submit(perform, task, pure=False)] = task
            if not busy:
                return
            try:
                finished = distributed.wait(
                    list(busy), _SECONDS_BETWEEN_CHECKS, "FIRST_COMPLETED"
                ).done
            except TimeoutError:
                _check_workers(client, cluster, output)
                continue
            for future in finished:
                yield _outcome(future, busy.pop(future))


def _connected(target: Any) -> Any:
    from distributed import Client

    is_file = isinstance(target, str) and target.lower().endswith(".json")
    if is_file and not Path(target).is_file():
        raise UsageError(f"The scheduler file {target} does not exist. Start the scheduler first.")
    try:
        return Client(
            **{"scheduler_file" if is_file else "address": target}, set_as_default=False, timeout=15
        )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UsageError(f"Cannot reach the Dask scheduler at {target}: {error}") from error


def _outcome(future: Any, task: Task) -> Outcome:
    from distributed import KilledWorker

    try:
        outcome: Outcome = future.result()
    except KilledWorker:
        return died(task)
    except Exception as error:  # Whatever the cluster raises, the images so far are safe.
        raise CartoCellError(
            f"The cluster failed ({error!r}). Check that its workers have this version of "
            "cartocell-bmz, then run the same command to go on."
        ) from error
    return outcome


def _slurm_cluster(stack: ExitStack, settings: Settings, output: Path) -> Any:
    """Submit the jobs. They connect over TLS, with keys that only this user can read."""
    from dask_jobqueue import SLURMCluster

    logs = output.resolve() / "slurm"
    logs.mkdir(exist_ok=True)
    keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".keys-", dir=output.resolve()))
    where = {"interface": settings.interface} if settings.interface else {"host": _LOOPBACK}
    listening = [] if settings.interface else ["--host", _LOOPBACK]
    try:
        cluster = SLURMCluster(
            cores=1,
            processes=1,
            job_cpu=settings.slurm_cores,
            memory=settings.slurm_memory,
            walltime=settings.slurm_time,
            queue=settings.slurm_partition,
            job_name="cartocell-bmz",
            job_extra_directives=[
                f"--output={shlex.quote(str(logs / '%j.log'))}",
                *settings.slurm_option,
            ],
            security=True,
            shared_temp_directory=keys,
            interface=settings.interface,
            scheduler_options=where | {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            worker_extra_args=[
                *listening,
                "--no-dashboard",
                "--dashboard-address",
                f"{_LOOPBACK}:0",
            ],
        )
        stack.enter_context(cluster)
        cluster.scale(jobs=settings.workers)
        cluster.sync(cluster._correct_state)
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"Cannot start the Slurm jobs: {error}") from error
    _log.info("Submitted %d Slurm jobs.", settings.workers)
    return cluster


def _check_workers(client: Any, cluster: Any, output: Path) -> None:
    if client.nthreads():
        return
    if cluster:
        jobs = ",".join(str(job.job_id) for job in cluster.workers.values())
        queue = subprocess.run(
            ["squeue", "--noheader", "--jobs", jobs], capture_output=True, check=False
        )
        if not queue.stdout.strip():
            raise CartoCellError(
                f"The Slurm jobs have ended; their logs are in {output / 'slurm'}. Jobs on other "
                "computers need --interface, such as --interface ib0. Run again to go on."
            )
    _log.info("Waiting for workers.")
