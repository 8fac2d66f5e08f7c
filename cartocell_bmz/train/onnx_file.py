"""A network as one ONNX file that deepImageJ can load too."""

import io
import warnings

import onnx
import torch
from torch import nn

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Shape

OPSET = 17
_IR_VERSION = 8


def to_onnx(network: nn.Module, tile: Shape | None = None) -> bytes:
    """Export for stacks of any size, or for a `tile` of one size only."""
    file = io.BytesIO()
    free = {0: "batch"} if tile else {0: "batch", 2: "z", 3: "y", 4: "x"}
    with warnings.catch_warnings():
        # Only the deprecated exporter writes what deepImageJ's ONNX Runtime 1.12 loads.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, *(tile or (16, 16, 16))),),
            file,  # type: ignore[arg-type]
            input_names=["raw"],
            output_names=["maps"],
            dynamic_axes={"raw": free, "maps": free},
            opset_version=OPSET,
            dynamo=False,
            # Folding would lose the weights' names, by which training goes on from a package.
            do_constant_folding=False,
        )
    model = onnx.load_from_string(file.getvalue())
    found = [entry.version for entry in model.opset_import], model.ir_version
    if found != ([OPSET], _IR_VERSION) or any(t.external_data for t in model.graph.initializer):
        raise CartoCellError(
            f"torch {torch.__version__} did not write one ONNX file of opset {OPSET} and IR "
            f"{_IR_VERSION}. Install torch 2.13 and run the same command again."
        )
    return file.getvalue()
