"""Finding out whether CUDA works and, if not, what is wrong."""

import ctypes
import os
import sys
from collections.abc import Iterator
from importlib import metadata

import numpy as np
import psutil

from cartocell_bmz.core.errors import CartoCellError, how_to_add

_NEEDED_VERSION = 13
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_NO_DEVICE = 100
_INSTALL = how_to_add("gpu")
_LIBRARIES = ("cudart", "cublas", "cudnn")


def cuda_problem(weights: bytes, input_shape: tuple[int, ...]) -> str | None:
    """Give the first thing that is wrong, with its fix; None if the network runs on a GPU."""
    findings = diagnose(weights, input_shape)
    return next((finding for is_fine, finding in findings if not is_fine), None)


def diagnose(weights: bytes, input_shape: tuple[int, ...]) -> Iterator[tuple[bool, str]]:
    """Check the driver, ONNX Runtime and then the network, up to the first that fails.

    Parameters
    ----------
    weights
        The content of an ONNX file, which is run once on the GPU.
    input_shape
        The shape of its input.

    Yields
    ------
    tuple of bool and str
        Whether a check passed, and what it found.
    """
    for check in (_check_driver, _check_runtime, lambda: _check_network(weights, input_shape)):
        try:
            yield True, check()
        except CartoCellError as error:
            yield False, str(error)
            return


def find_driver() -> ctypes.CDLL | None:
    """Load NVIDIA's driver, if there is one. That is quick, since it starts no GPU."""
    try:
        return ctypes.CDLL(_DRIVER)
    except OSError:
        return None


def _check_driver() -> str:
    if not (driver := find_driver()):
        raise CartoCellError("no NVIDIA driver was found")
    code = driver.cuInit(0)
    if code == _NO_DEVICE:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if hidden is None else f", with CUDA_VISIBLE_DEVICES set to '{hidden}'"
        raise CartoCellError(f"the NVIDIA driver sees no GPU{hint}")
    if code:
        raise CartoCellError(f"the NVIDIA driver gives error {code}; restart, or install it again")
    version = ctypes.c_int()
    count = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    driver.cuDeviceGetCount(ctypes.pointer(count))
    found = f"the NVIDIA driver is for CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    if version.value // 1000 < _NEEDED_VERSION:
        raise CartoCellError(f"{found}, and {_NEEDED_VERSION} is needed; update the driver")
    return f"{found}; GPUs: {count.value}"


def _check_runtime() -> str:
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        return f"ONNX Runtime {onnxruntime.__version__} is built for CUDA"
    is_overwritten = any(metadata.distributions(name="onnxruntime-gpu"))
    cause = (
        "onnxruntime has overwritten onnxruntime-gpu"
        if is_overwritten
        else "ONNX Runtime is built for the CPU only"
    )
    raise CartoCellError(f"{cause}; uninstall both packages, then {_INSTALL}")


def _check_network(weights: bytes, input_shape: tuple[int, ...]) -> str:
    from cartocell_bmz.runtime.engine import OutOfDeviceMemoryError
    from cartocell_bmz.runtime.onnx_engine import OnnxEngine

    try:
        # ONNX Runtime opens cuDNN, and looks for code for this GPU, only at the first run.
        OnnxEngine(weights, "cuda", 1)(np.zeros(input_shape, np.float32))
    except OutOfDeviceMemoryError as error:
        raise CartoCellError(
            "the GPU has too little free memory for one tile; close other programs that use it"
        ) from error
    except CartoCellError as error:
        loaded = " ".join(part.path for part in psutil.Process().memory_maps()).lower()
        if missing := [name for name in _LIBRARIES if name not in loaded]:
            raise CartoCellError(
                f"the libraries {', '.join(missing)} of CUDA {_NEEDED_VERSION} and cuDNN 9 did not "
                f"load; {_INSTALL}"
            ) from error
        raise
    return "the network runs on the GPU"
