"""ONNX Runtime on the CPU or on CUDA, with no silent change from one to the other."""

import ctypes
import os
import sys
from typing import get_args

import onnxruntime

from cartocell_bmz.choices import Device
from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.grid import Array

_CUDA = "CUDAExecutionProvider"
_ONLY_FATAL = 4


class Engine:
    """One loaded network.

    Attributes
    ----------
    device
        `cpu` or `cuda`: where it really runs.
    why_not_cuda
        The cause, if CUDA was tried and could not be used.
    """

    name = f"onnxruntime {onnxruntime.__version__}"
    precision = "float32"

    def __init__(self, weights: bytes, device: Device, threads: int = 0) -> None:
        if device not in get_args(Device):
            raise UsageError(f"The device must be auto, cpu or cuda, not '{device}'.")
        self.why_not_cuda: str | None = None
        if device != "cpu":
            try:
                self._session, self.device = _cuda_session(weights, threads), "cuda"
                return
            except CartoCellError as error:
                if device == "cuda":
                    raise UsageError(f"Cannot use CUDA: {error}. Or give --device cpu.") from error
                self.why_not_cuda = str(error)
        self._session, self.device = _session(weights, ["CPUExecutionProvider"], threads), "cpu"

    def __call__(self, tensor: Array) -> Array:
        """Run the network on one float32 tensor."""
        try:
            output: Array = self._session.run(None, {self._session.get_inputs()[0].name: tensor})[0]
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise CartoCellError(f"The network failed on {self.device}: {error}") from error
        return output

    def __str__(self) -> str:
        return self.device + (f" (not CUDA: {self.why_not_cuda})" if self.why_not_cuda else "")


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _session(weights: bytes, providers: list[object], threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    # Left to itself it counts the computer's cores, not those that a cluster job was given.
    is_confined = usable_cores() < (os.cpu_count() or 1)
    options.intra_op_num_threads = threads or (usable_cores() if is_confined else 0)
    # Idle threads would otherwise take cores from the watershed that follows.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(weights, options, providers, enable_fallback=False)
    except Exception as error:  # As in `Engine.__call__`.
        raise CartoCellError(f"ONNX Runtime cannot load the network: {error}") from error
    session.disable_fallback()
    return session


def _cuda_session(weights: bytes, threads: int) -> onnxruntime.InferenceSession:
    if _CUDA not in onnxruntime.get_available_providers():
        raise CartoCellError(
            "this build of ONNX Runtime has no CUDA support; on x86-64 Linux or Windows, uninstall "
            "onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu alone"
        )
    if not _has_nvidia_driver():
        raise CartoCellError("no NVIDIA driver was found")
    onnxruntime.preload_dlls()
    # TF32 would make a GPU's labels differ from a CPU's.
    session = _session(weights, [(_CUDA, {"use_tf32": 0})], threads)
    # ONNX Runtime lists CUDA as available even where it goes on to use the CPU.
    if _CUDA not in session.get_providers():
        raise CartoCellError(
            "ONNX Runtime could not start CUDA 13 and cuDNN 9; the `gpu` extra installs them"
        )
    return session


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
