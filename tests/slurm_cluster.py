"""A real one-node Slurm on loopback, with its own munge, in a temporary folder. It needs root."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=main Nodes={host} Default=YES State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def slurm():
    """Yield the path of its configuration file."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        key, configuration = Path(folder, "key"), Path(folder, "slurm.conf")
        key.write_bytes(os.urandom(64))
        key.chmod(0o600)
        host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
        configuration.write_text(CONFIGURATION.format(host=host, ports=ports, folder=folder))
        environment = os.environ | {"SLURM_CONF": str(configuration)}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("pid", "seed", "log")]
        stack.enter_context(
            running(
                "munged",
                "-F",
                "--force",
                f"--key-file={key}",
                f"--socket={folder}/munge.socket",
                *files,
            )
        )
        wait_for(Path(folder, "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running(daemon, "-D", env=environment))
        wait_for(
            lambda: (
                b"idle\n"
                in subprocess.run(
                    ["sinfo", "-ho", "%t"], capture_output=True, env=environment
                ).stdout
            )
        )
        yield configuration
        subprocess.run(["scancel", "--partition=main"], env=environment, check=True)
        wait_for(lambda: not subprocess.check_output(["squeue", "-h"], env=environment))
