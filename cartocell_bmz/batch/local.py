"""Running tasks in worker processes on this computer.

They talk over pipes, so nothing listens on any port, and a script needs no `__main__` guard.
"""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import call
from queue import SimpleQueue
from typing import Any, Self, TypeVar, cast

from cartocell_bmz.batch import launch
from cartocell_bmz.batch.task import Outcome, Task, outcome_of_lost_worker, perform
from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.runtime.shared_gpu import GpuOwner

_Result = TypeVar("_Result")


class _Worker:
    """One process, which is started again if it dies."""

    def __init__(self, threads: int, gpu: GpuOwner) -> None:
        self._threads = threads
        self._gpu = gpu
        self._process: launch.Process | None = None

    def start(self, modules: Sequence[str] = ()) -> None:
        if self._process and self._process.poll() is None:
            return
        self.stop()
        self._process = launch.start_process(self._threads, modules)

    def call(self, work: Callable[[], _Result]) -> _Result:
        """Run a function that can be pickled. Raise `ChildProcessError` if the process dies."""
        process = self._process
        assert process and process.stdin and process.stdout
        message: object = work
        try:
            while True:
                pickle.dump(message, process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()
                is_result, reply = pickle.load(process.stdout)
                if is_result:
                    return cast(_Result, reply)
                message = self._gpu.answer(reply)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            process.kill()
            process.wait()
            raise ChildProcessError from error

    def perform(self, task: Task[Any]) -> Outcome:
        try:
            return self.call(partial(perform, replace(task, threads=self._threads)))
        except ChildProcessError:
            return outcome_of_lost_worker(task)

    def stop(self) -> None:
        if self._process:
            launch.stop_process(self._process)


def default_worker_count(tasks: Sequence[Task[Any]]) -> int:
    """Take a worker for each core, as far as memory is free for that many of the largest image."""
    return launch.fitting_workers(max(task.analysis.bytes_needed(task) for task in tasks))


def on_local_processes(
    tasks: Iterator[Task[Any]], count: int, modules: Sequence[str] = ()
) -> Generator[Outcome, None, None]:
    """Yield outcomes as they finish. No more tasks are taken than there are workers.

    This process imports the `modules` while it waits.
    """
    gpu = GpuOwner()
    workers = [_Worker(launch.threads_of_each(count), gpu) for _ in range(count)]
    idle = list(workers)
    busy = dict[Future[Outcome], _Worker]()
    with ThreadPoolExecutor(count) as threads:
        try:
            while True:
                while idle and (task := next(tasks, None)):
                    worker = idle.pop()
                    worker.start()
                    busy[threads.submit(worker.perform, task)] = worker
                launch.stop_unused()
                if not busy:
                    return
                for name in modules:
                    import_module(name)
                # The timeout lets Ctrl-C through on Windows.
                for future in wait(busy, timeout=1, return_when=FIRST_COMPLETED).done:
                    idle.append(busy.pop(future))
                    yield future.result()
        finally:
            for worker in workers:
                worker.stop()


class SpareProcesses:
    """Processes that take jobs off this one's hands while it does other work. Use it in a `with`.

    Parameters
    ----------
    most
        The most that are worth starting. There are fewer if cores or memory are short.
    modules
        The names of those that the jobs will need. They are imported at once.
    bytes_of_work
        The memory that the largest job takes.
    """

    def __init__(self, most: int, modules: Sequence[str] = (), bytes_of_work: int = 0) -> None:
        count = min(most, launch.fitting_workers(bytes_of_work) - 1)
        self._workers = [_Worker(1, GpuOwner()) for _ in range(count)]
        self._idle = SimpleQueue[_Worker]()
        self._threads = ThreadPoolExecutor(max(count, 1))
        for worker in self._workers:
            worker.start(modules)
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            # A job that is cut off could leave half a file behind.
            self._threads.shutdown(cancel_futures=True)
        finally:
            for worker in self._workers:
                worker.stop()

    def share_out(self, jobs: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
        """Start jobs that can be pickled, and give their results in order.

        While a result is awaited, this process joins in, from the last job backwards.
        """
        if not self._workers:
            return map(call, jobs)
        futures = [self._threads.submit(self._call, job) for job in jobs]

        def results() -> Iterator[_Result]:
            own = {}
            not_begun = (n for n in reversed(range(len(jobs))) if futures[n].cancel())
            for number, (job, future) in enumerate(zip(jobs, futures, strict=True)):
                while not future.done() and (last := next(not_begun, None)) is not None:
                    own[last] = jobs[last]()
                if number in own:
                    yield own.pop(number)
                else:
                    # Done here, a job that failed there raises its own error.
                    yield job() if future.exception() else future.result()

        return results()

    def _call(self, job: Callable[[], _Result]) -> _Result:
        worker = self._idle.get()
        try:
            (result,) = worker.call(partial(_result_if_any, job))
            return result
        finally:
            self._idle.put(worker)


def _result_if_any(job: Callable[[], _Result]) -> list[_Result]:
    """Keep a failure quiet, since the parent will repeat the job and explain its error."""
    try:
        return [job()]
    except (CartoCellError, OSError):
        return []
