"""Proving that a package gives what its test tensors say."""

import io
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array
from cartocell_bmz.runtime.description import Tensor
from cartocell_bmz.runtime.model import OUR_ORDER, Model
from cartocell_bmz.runtime.package import Package

TOLERANCE = 1e-3


def load_test_tensor(package: Package, tensor: Tensor) -> Array:
    """Load a test tensor as (channel, z, y, x)."""
    values = np.load(io.BytesIO(package.read(tensor.test_tensor)))
    return np.asarray(values.transpose([tensor.order.index(axis) for axis in OUR_ORDER])[0])


def replay(model: Model) -> float:
    """Run the test input through our runtime, and give the largest error if it is tolerable."""
    description = model.description
    maps = model.probabilities(load_test_tensor(model.package, description.inputs[0])[0])
    expected = load_test_tensor(model.package, description.outputs[0])
    error = float(np.abs(np.stack(list(maps.values())) - expected).max())
    if not error <= TOLERANCE:
        raise CartoCellError(
            f"'{description.name}' misses its own test output by {error:.2g} on "
            f"{model.engine.device}; the limit is {TOLERANCE}. Do not use it."
        )
    return error


def official_test(package: Package, weights: Literal["onnx", "torchscript"]) -> None:
    """Run `bioimageio test` on one weight format. It needs the `train` extra."""
    from bioimageio.core import test_model

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "package.zip")
        package.save(path)
        device = "CPUExecutionProvider" if weights == "onnx" else "cpu"
        summary = test_model(path, weight_format=weights, devices=[device])
    if summary.status != "passed":
        causes = "; ".join(error.msg for detail in summary.details for error in detail.errors)
        raise CartoCellError(f"`bioimageio test` gives '{summary.status}' for {weights}: {causes}")
