"""A package and an engine together: a stack in, probability maps out."""

from functools import cached_property
from pathlib import Path

import numpy as np

from cartocell_bmz.choices import Device
from cartocell_bmz.grid import Array
from cartocell_bmz.runtime.description import Description
from cartocell_bmz.runtime.engine import Engine
from cartocell_bmz.runtime.package import Package, open_package
from cartocell_bmz.runtime.tiling import run_tiled

OUR_ORDER = ("batch", "channel", "z", "y", "x")


class Model:
    """A loaded model. Axes, preprocessing, tile size and halo all come from its package."""

    def __init__(
        self, package: Package[Description], device: Device = "auto", threads: int = 0
    ) -> None:
        self.package = package
        self.description = package.description
        self.engine = Engine(package.read(self.description.weights.onnx), device, threads)
        self._threads = threads

    @cached_property
    def judge(self) -> "Model":
        """The model that finds cell sizes and doubts cells: the bundled, if this one cannot."""
        if {"size", "unfamiliar"} <= set(self.description.maps):
            return self
        device: Device = "cuda" if self.engine.device == "cuda" else "cpu"
        return Model(open_package("cysts"), device, self._threads)

    def probabilities(self, stack: Array) -> dict[str, Array]:
        """Give each named map for a (z, y, x) stack that is already on the model's grid."""
        description = self.description
        stack = stack.astype(np.float32, copy=False)
        for step in description.inputs[0].preprocessing:
            stack = step(stack)
        maps = run_tiled(
            self._run_tile,
            stack,
            description.use.largest_tile or description.tile,
            description.halo,
            description.use.size_step,
        )
        for step in description.outputs[0].postprocessing:
            maps = step(maps)
        return dict(zip(description.maps, maps, strict=True))

    def _run_tile(self, tile: Array) -> Array:
        given, taken = self.description.inputs[0].order, self.description.outputs[0].order
        tensor = tile[None, None].transpose([OUR_ORDER.index(axis) for axis in given])
        output = self.engine(np.ascontiguousarray(tensor))
        return np.asarray(output.transpose([taken.index(axis) for axis in OUR_ORDER])[0])


def load_model(model: str | Path = "cysts", device: Device = "auto") -> Model:
    """Load a model by name or path. `device="cuda"` fails rather than use the CPU."""
    return Model(open_package(model), device)
