"""Jobs give the same results wherever they run, and their errors are raised as they are."""

import os
import subprocess
import sys
from functools import partial
from time import sleep

import psutil
import pytest

from cartocell_bmz.batch import launch
from cartocell_bmz.batch.local import SpareProcesses


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(launch, "fitting_workers", lambda *_: 2)


def test_another_process_takes_the_first_jobs_and_this_one_the_rest(tmp_path):
    before = set(psutil.Process().children())
    has_begun, may_end = tmp_path / "begun", tmp_path / "may end"
    waits = f"while not __import__('os').path.exists({str(may_end)!r}): pass"
    jobs = [os.getpid, partial(exec, f"open({str(has_begun)!r}, 'w').close()\n{waits}")]
    with SpareProcesses(5) as spare:
        (child,) = set(psutil.Process().children()) - before
        results = spare.share_out([*jobs, may_end.touch, os.getpid])
        while not has_begun.exists() and child.status() != psutil.STATUS_ZOMBIE:
            sleep(0.05)
        assert list(results) == [child.pid, None, None, os.getpid()]
    assert not child.is_running()


def test_a_job_that_fails_raises_its_own_error():
    before = set(psutil.Process().children())
    with SpareProcesses(1) as spare:
        (child,) = set(psutil.Process().children()) - before
        results = spare.share_out([partial(int, "x")])
        child.wait(30)
        with pytest.raises(ValueError, match="invalid literal"):
            list(results)


def test_a_file_error_is_left_to_the_parent_to_explain(tmp_path, capfd):
    has_begun = tmp_path / "begun"
    job = partial(exec, f"open({str(has_begun)!r}, 'w').close(); open({str(tmp_path / 'no')!r})")
    with SpareProcesses(1) as spare:
        results = spare.share_out([job])
        while not has_begun.exists():
            sleep(0.05)
        with pytest.raises(FileNotFoundError):
            list(results)
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(("file_count", "started"), [(1, 1), (2, 0), (7, 0), (8, 2)])
def test_a_head_start_is_for_one_file_or_many_and_none_outlives_it(tmp_path, file_count, started):
    for number in range(file_count):
        (tmp_path / f"{number}.tif").touch()
    before = set(psutil.Process().children())
    with launch.head_start([tmp_path], "json"):
        ahead = {child.pid for child in set(psutil.Process().children()) - before}
        taken = launch.start_process(launch.threads_of_each(started or 2))
        launch.stop_process(taken)
    assert len(ahead) == started and (taken.pid in ahead) == bool(started)
    assert set(psutil.Process().children()) == before


def test_a_busy_worker_ends_when_its_parent_is_killed(tmp_path):
    has_begun = tmp_path / "begun"
    job = f"open({str(has_begun)!r}, 'w').close(); __import__('time').sleep(200)"
    parent = (
        "import functools; from cartocell_bmz.batch import launch, local\n"
        "launch.fitting_workers = lambda _: 2\n"
        f"local.SpareProcesses(1).share_out([functools.partial(exec, {job!r})])"
    )
    with subprocess.Popen([sys.executable, "-c", parent], stderr=subprocess.PIPE) as process:
        while not has_begun.exists() and process.poll() is None:
            sleep(0.05)
        process.kill()
        process.wait()
        # The pipe closes only once the worker has gone too.
        process.communicate(timeout=60)
    assert has_begun.exists()
