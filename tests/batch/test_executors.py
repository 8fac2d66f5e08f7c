"""One batch, run in every way and cut short in every way, always to the same tables."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import slurm_cluster
from dask.utils import parse_bytes
from slurm_cluster import running, wait_for

import cartocell_bmz as cc
from cartocell_bmz.analyses.cysts.predict import PredictAnalysis
from cartocell_bmz.batch.slurm import check_jobs_alive, in_dask_units
from cartocell_bmz.io.tiff_writer import write_stack

pytestmark = pytest.mark.usefixtures("no_figures", "default_workers")

COMMAND = [sys.executable, "-m", "cartocell_bmz"]
TABLES = ("images", "cysts", "cells", "lumens", "edges", "tests")


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw files")
    for seed in range(4):
        write_stack(folder / f"{seed}.tif", cc.simulate_cyst(seed, "small-lumen").image)
    return folder


def tables(folder):
    return {name: (folder / f"{name}.csv").read_bytes() for name in TABLES}


@pytest.fixture(scope="module")
def finished(raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert cc.predict(raw, folder)["cell_count"].min() > 4
    return folder


def listening(process):
    """Give every address that a process or its descendants listen on."""
    addresses = set()
    for each in [
        psutil.Process(process.pid),
        *psutil.Process(process.pid).children(recursive=True),
    ]:
        with suppress(psutil.NoSuchProcess):
            addresses |= {c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"}
    return addresses


def first_record(folder):
    return wait_for(lambda: next(folder.glob("records/[!.]*.json"), None))


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_batch_that_is_stopped_goes_on_where_it_was(raw, finished, tmp_path, cli, request, how):
    # A test run in the background would hand its deafness to Ctrl-C down to the batch.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    with running(*COMMAND, "predict", raw, "-o", tmp_path, stderr=subprocess.PIPE) as batch:
        record = first_record(tmp_path)
        assert listening(batch) == set()
        assert "Another run is writing" in cli("predict", raw, "-o", tmp_path).text
        batch.send_signal(getattr(signal, how))
        # The pipe closes only once the worker has gone too.
        assert b"Traceback" not in batch.communicate(timeout=120)[1]
    written = record.stat().st_mtime_ns
    assert not (tmp_path / "cells.csv").exists()
    assert "images are done already" in cli("predict", raw, "-o", tmp_path).text
    assert record.stat().st_mtime_ns == written
    assert tables(tmp_path) == tables(finished)


@pytest.mark.parametrize("full_at", ["2.tif", "2.json", "cells.csv"])
def test_a_full_disk_loses_nothing(raw, finished, tmp_path, cli, monkeypatch, full_at):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "records" / "2.json").unlink()
    real_replace = Path.replace

    def no_space(partial, target):
        if target.name == full_at:
            raise OSError(errno.ENOSPC, "No space left on device", str(target))
        return real_replace(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", no_space)
        outcome = cli("predict", raw, "-o", tmp_path)
    assert outcome.code == 1 and "No space left" in outcome.text
    assert cli("predict", raw, "-o", tmp_path).code == 0
    assert tables(tmp_path) == tables(finished) and not list(tmp_path.rglob(".partial*"))


def test_a_lone_image_gives_the_same_tables_from_a_new_process(raw, tmp_path, cli):
    image = min(raw.iterdir())
    subprocess.run([*COMMAND, "predict", image, "-o", tmp_path / "new"], check=True)
    assert cli("predict", image, "-o", tmp_path / "here").code == 0
    assert tables(tmp_path / "new") == tables(tmp_path / "here")


def test_a_worker_that_dies_fails_its_own_image_only(raw, finished, tmp_path, cli):
    with running(*COMMAND, "predict", raw, "-o", tmp_path) as batch:
        wait_for(psutil.Process(batch.pid).children)[0].kill()
        assert batch.wait(300) == 1
    images = pd.read_csv(tmp_path / "images.csv")
    assert (
        images["status"].tolist() == ["failed", "ok", "ok", "ok"] and "died" in images["reason"][0]
    )
    assert cli("predict", raw, "-o", tmp_path).code == 0
    assert tables(tmp_path) == tables(finished)


def test_changes_are_noticed_and_never_mixed_in(raw, finished, tmp_path, cli, edited_package):
    out, moved = shutil.copytree(finished, tmp_path / "out"), shutil.copytree(raw, tmp_path / "raw")
    other_model = edited_package(lambda rdf, _: rdf.update(name="other"))
    assert "0 (another --cell-size)" in cli("predict", moved, "-o", out, "--cell-size", 10).text
    assert "0 (another model)" in cli("predict", moved, "-o", out, "--model", other_model).text
    shutil.copy(moved / "0.tif", moved / "1.tif")
    labels = cc.read_labels(out / "labels" / "2.tif")
    cc.write_labels(out / "labels" / "2.tif", labels.where(labels != 1, 0))
    refused = cli("predict", moved, "-o", out)
    assert "run: 1 (the input changed), 2 (its labels were edited). " in refused.text
    assert tables(out) == tables(finished)
    assert "2 of 4 images are done already" in cli("predict", moved, "-o", out, "--overwrite").text
    counts, before = (
        pd.read_csv(folder / "images.csv")["cell_count"] for folder in (out, finished)
    )
    assert counts.tolist() == (before[[0, 0, 2, 3]] - [0, 0, 1, 0]).tolist()


def test_a_shard_notices_another_shards_changed_input(raw, finished, tmp_path, cli):
    out, moved = shutil.copytree(finished, tmp_path / "out"), shutil.copytree(raw, tmp_path / "raw")
    shutil.copy(moved / "0.tif", moved / "1.tif")
    assert "1 (the input changed)" in cli("predict", moved, "-o", out, "--shard", "1/2").text
    assert cli("predict", moved, "-o", out, "--shard", "1/2", "--overwrite").code == 0
    assert "3 of 4 images done" in cli("report", out).text


def test_a_name_stays_when_a_namesake_arrives(tmp_path):
    for folder, names in (("y", ["a"]), ("x", ["x_a", "a"])):
        write_stack(
            tmp_path / "raw" / folder / "a.tif", cc.as_image(np.zeros((3, 9, 9), "u1"), (1, 1, 1))
        )
        assert cc.predict(tmp_path / "raw", tmp_path / "out")["image"].tolist() == names


def test_two_local_workers(raw, finished, tmp_path):
    cc.predict(raw, tmp_path, cc.Settings(workers=2))
    assert tables(tmp_path) == tables(finished)


def test_shards_run_side_by_side_and_report_merges_them(raw, finished, tmp_path, cli):
    with ExitStack() as stack:
        shards = [
            stack.enter_context(
                running(*COMMAND, "predict", raw, "-o", tmp_path, "--shard", f"{n}/3")
            )
            for n in (1, 3)
        ]
        assert [shard.wait(300) for shard in shards] == [0, 0]
    assert "not been processed yet" in cli("report", tmp_path).text
    assert (
        "another --cell-size"
        in cli("predict", raw, "-o", tmp_path, "--shard", "2/3", "--cell-size", 9).text
    )
    assert cli("predict", raw, "-o", tmp_path, "--shard", "2/3").code == 0
    assert cli("report", tmp_path).code == 0
    assert tables(tmp_path) == tables(finished)


@pytest.mark.parametrize("second", [None, (1, 2), (2, 3)])
def test_only_other_shards_of_the_same_split_may_join_one(tmp_path, second):
    with (
        PredictAnalysis().folder_at(tmp_path).locked((1, 2)),
        PredictAnalysis().folder_at(tmp_path).locked((2, 2)),
        ExitStack() as stack,
        pytest.raises(cc.CartoCellError, match="Another run"),
    ):
        stack.enter_context(PredictAnalysis().folder_at(tmp_path).locked(second))


def test_a_running_dask_scheduler(raw, finished, tmp_path, cli):
    dask, file = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    assert (
        "does not exist" in cli("predict", raw, "-o", tmp_path / "none", "--scheduler", file).text
    )
    with (
        running(dask, "scheduler", "--port", 0, *local),
        running(dask, "worker", "--nworkers", 2, "--nthreads", 1, *local, cwd=tmp_path),
    ):
        wait_for(file.exists)
        subprocess.run(
            [*COMMAND, "predict", raw, "-o", tmp_path / "out", "--scheduler", file],
            check=True,
            timeout=300,
        )
    assert tables(tmp_path / "out") == tables(finished)


@pytest.fixture(scope="module")
def slurm():
    if not os.environ.get("CI") and not (
        all(map(shutil.which, slurm_cluster.PROGRAMS)) and os.geteuid() == 0
    ):
        pytest.skip("it needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with slurm_cluster.slurm() as configuration:
        yield os.environ | {"SLURM_CONF": str(configuration)}


def test_real_slurm_jobs_on_loopback(raw, finished, tmp_path, slurm):
    out = tmp_path / "out folder"
    with running(
        *COMMAND,
        "predict",
        raw,
        "-o",
        out,
        "--slurm",
        "--workers",
        2,
        "--slurm-cores",
        1,
        env=slurm,
    ) as batch:
        first_record(out)
        jobs = [
            p
            for p in psutil.process_iter(["cmdline"])
            if "dask_worker" in " ".join(p.info["cmdline"] or [])
            and str(tmp_path) in " ".join(p.info["cmdline"])
        ]
        assert jobs and set().union(*map(listening, [batch, *jobs])) == {"127.0.0.1"}
        assert batch.wait(300) == 0
    assert tables(out) == tables(finished)
    assert len(list(out.glob("slurm/*.log"))) == 2 and not list(out.glob("slurm/.keys*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--slurm-partition", "none"], "Cannot start the Slurm jobs"),
        (["--slurm-option=--export=PYTHONHOME=/none"], "jobs have ended"),
    ],
)
def test_slurm_jobs_that_never_work_are_reported(raw, tmp_path, slurm, options, cause):
    command = [*COMMAND, "predict", raw, "-o", tmp_path, "--slurm", *options]
    done = subprocess.run(command, env=slurm, capture_output=True, text=True, timeout=200)
    assert done.returncode in (1, 2) and cause in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("given", "mebibytes"), [("16000", 16000), ("16G", 16384), ("500m", 500), ("2 GiB", 2048)]
)
def test_slurms_own_units_of_memory_are_understood(given, mebibytes):
    assert parse_bytes(in_dask_units(given)) == mebibytes * 2**20


@pytest.mark.parametrize(
    ("answer", "has_ended"),
    [
        ("echo '7 main cartocell PD'", False),
        ("echo 'slurm_load_jobs error: Socket timed out on send/recv' >&2; exit 1", False),
        ("echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1", True),
        ("true", True),
    ],
)
def test_only_an_answer_from_squeue_ends_a_run(tmp_path, monkeypatch, answer, has_ended):
    (tmp_path / "squeue").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    cluster = SimpleNamespace(workers={0: SimpleNamespace(job_id=7)})
    with pytest.raises(cc.CartoCellError, match="have ended") if has_ended else nullcontext():
        check_jobs_alive(cluster, tmp_path)
