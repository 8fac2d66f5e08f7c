"""A list to choose one of the viewer's layers from."""

from typing import Any

from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox


class LayerChoice(QComboBox):
    """It follows the viewer's layers of one kind, and prefers the one with a word in its name."""

    chosen = Signal()

    def __init__(
        self, viewer: Viewer, kind: type[Layer], named: str, *, is_optional: bool = False
    ) -> None:
        super().__init__()
        self._viewer, self._kind, self._named, self._is_optional = viewer, kind, named, is_optional
        self._layers: list[Any] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        viewer.layers.events.inserted.connect(self._follow)
        viewer.layers.events.removed.connect(self._follow)
        self.currentIndexChanged.connect(self.chosen)
        self._follow()

    @property
    def layer(self) -> Any:
        """The layer, or None."""
        return self._layers[self.currentIndex()] if self._layers else None

    def _follow(self) -> None:
        before = self.layer
        layers = [layer for layer in self._viewer.layers if isinstance(layer, self._kind)]
        named = [layer for layer in layers if self._named in layer.name.casefold()]
        self._layers = [None] * self._is_optional + layers
        kept = [before] if before in layers and (before in named or not named) else named[-1:]
        self.blockSignals(True)
        self.clear()
        self.addItems([layer.name if layer else "none" for layer in self._layers])
        self.setCurrentIndex(self._layers.index(kept[0]) if kept else 0)
        self.blockSignals(False)
        if self.layer is not before:
            self.chosen.emit()
