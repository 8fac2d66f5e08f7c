"""Running a network with OpenVINO."""

from threading import Lock

import numpy as np
import openvino

from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.core.grid import Array
from cartocell_bmz.runtime.engine import NetworkError
from cartocell_bmz.runtime.openvino_backend import rewrites


class OpenVinoEngine:
    """An `Engine` on OpenVINO."""

    def __init__(self, weights: bytes, threads: int, *, half_precision: bool) -> None:
        core = openvino.Core()
        half_precision = half_precision and "BF16" in core.get_property(
            "CPU", "OPTIMIZATION_CAPABILITIES"
        )
        self.name = f"openvino {openvino.__version__.partition('-')[0]}"
        self.device = "cpu"
        self.precision = "bfloat16" if half_precision else "float32"
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if half_precision else "f32",
            "INFERENCE_NUM_THREADS": threads,
            # Every worker would pin its threads to the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        try:
            network = core.read_model(weights)
            rewrites.enlarge_last(network)
            # In 16 bits the products are too cheap to be worth saving, and the sums too coarse.
            if not half_precision:
                rewrites.convolve_by_winograd(network)
            self._request = core.compile_model(network, "CPU", options).create_infer_request()
            self._least_output_shape = network.output(0).get_partial_shape().get_min_shape()
        except RuntimeError as error:
            raise CartoCellError(
                f"OpenVINO cannot load the network; try --engine onnxruntime. {error}"
            ) from error
        self._request_lock = Lock()

    def __call__(self, tensor: Array) -> Array:
        """Run the network on one float32 tensor."""
        try:
            with self._request_lock:
                # Each output gets a tensor of its own, which grows to fit, so none need be copied.
                output = openvino.Tensor(openvino.Type.f32, self._least_output_shape)
                self._request.set_output_tensor(0, output)
                self._request.infer([tensor], share_inputs=True, share_outputs=True)
                return np.asarray(output.data)
        except RuntimeError as error:
            raise NetworkError(f"The network failed on cpu: {error}") from error
