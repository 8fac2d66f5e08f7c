"""Choosing what runs a network, with no silent change from one device to another."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Protocol, get_args

from cartocell_bmz.core.choices import Device, EngineName, Precision
from cartocell_bmz.core.errors import CartoCellError, UsageError
from cartocell_bmz.core.grid import Array
from cartocell_bmz.runtime import shared_gpu
from cartocell_bmz.runtime.cuda import cuda_problem


class NetworkError(CartoCellError):
    """A loaded network failed as it ran."""


class OutOfDeviceMemoryError(CartoCellError):
    """The batch was too large for the GPU."""


class Engine(Protocol):
    """One loaded network. Several threads may call it."""

    name: str
    device: str
    precision: str

    def __call__(self, tensor: Array) -> Array:
        """Run the network on one float32 tensor."""


@dataclass(frozen=True)
class Compute:
    """Where and how a network is to run."""

    device: Device = "auto"
    engine: EngineName = "auto"
    precision: Precision = "auto"
    threads: int = 0
    """0 takes all cores."""
    why_not_cuda: str | None = None
    """Why `auto` chose the CPU."""
    is_device_checked: bool = False
    """Whether another process on this computer has found that the device works."""

    def resolve(self, weights: bytes, input_shape: tuple[int, ...]) -> "Compute":
        """Replace `auto` by a device and an engine, or raise an error if those named cannot run."""
        for name, kind in (("device", Device), ("engine", EngineName), ("precision", Precision)):
            if getattr(self, name) not in get_args(kind):
                raise UsageError(f"The {name} must be one of {', '.join(get_args(kind))}.")
        if self.engine == "openvino" and (self.device == "cuda" or not find_spec("openvino")):
            raise UsageError(
                "OpenVINO runs on the CPU, on x86-64 Linux and Windows. Give --engine onnxruntime."
            )
        problem = self.why_not_cuda
        if self.device != "cpu" and self.engine != "openvino":
            if self.is_device_checked or not (problem := cuda_problem(weights, input_shape)):
                return replace(self, device="cuda", engine="onnxruntime", is_device_checked=True)
            if self.device == "cuda":
                raise UsageError(f"Cannot use CUDA: {problem}. Or give --device cpu.")
        is_openvino = self.engine != "onnxruntime" and find_spec("openvino")
        engine: EngineName = "openvino" if is_openvino else "onnxruntime"
        return replace(self, device="cpu", engine=engine, why_not_cuda=problem)

    def __str__(self) -> str:
        return self.device + (f" (not CUDA: {self.why_not_cuda})" if self.why_not_cuda else "")


REFERENCE = Compute("cpu", "onnxruntime", "float32")
"""Runs a package exactly as it is published, to compare other engines and precisions with."""


def open_engine(weights: bytes, compute: Compute, *, half_precision: bool = False) -> Engine:
    """Load a network.

    Parameters
    ----------
    weights
        The content of an ONNX file.
    compute
        A result of `Compute.resolve`.
    half_precision
        Compute in 16 bits if the hardware is faster so. `Engine.precision` says whether it does.
    """
    if compute.engine == "openvino":
        from cartocell_bmz.runtime.openvino_backend.engine import OpenVinoEngine

        return OpenVinoEngine(weights, compute.threads, half_precision=half_precision)
    if compute.device == "cuda" and shared_gpu.ask_owner:
        return shared_gpu.BorrowedEngine(weights, half_precision=half_precision)
    from cartocell_bmz.runtime.onnx_engine import OnnxEngine

    return OnnxEngine(weights, compute.device, compute.threads, half_precision=half_precision)
