"""OpenVINO, which runs the same ONNX file on an x86-64 CPU several times as fast."""

import sys
from importlib import import_module

# Its model converter sends telemetry as it is imported. OpenVINO works without it.
_CONVERTER = "openvino.tools.ovc"
if "openvino" not in sys.modules:
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    import_module("openvino")
    del sys.modules[_CONVERTER]
