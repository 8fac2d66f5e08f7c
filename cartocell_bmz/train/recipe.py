"""How a network is trained: a strict, typed record that a TOML file can set."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from cartocell_bmz.choices import Network

_PatchSide = Annotated[int, Field(ge=16, le=256, multiple_of=8)]

_PAPER_DEFAULTS = {
    "patch": (80, 80, 80),
    "batch": 2,
    "epochs": 1300,
    "steps_per_epoch": None,
    "rate": 1e-4,
    "patience": 50,
}
_MAP_WEIGHTS = {
    "compact": {"contour": 2.0, "region": 1.0, "lumen": 0.3, "distance": 2.0},
    "paper": {"interior": 1.0, "contour": 1.0, "region": 1.0},
}


class Recipe(BaseModel):
    """Training settings. Choosing the paper's network brings the paper's defaults with it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    network: Network = "compact"
    patch: tuple[_PatchSide, _PatchSide, _PatchSide] = (48, 48, 48)
    batch: PositiveInt = 3
    epochs: PositiveInt = 24
    steps_per_epoch: PositiveInt | None = 200
    """None is one pass over a fixed grid of patches that covers every stack."""
    rate: PositiveFloat = 0.004
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation loss."""
    elastic_warp: bool = False
    simulated_tissues: PositiveInt = 300
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _with_network_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _PAPER_DEFAULTS | given if given.get("network") == "paper" else given

    @property
    def map_weights(self) -> dict[str, float]:
        """The network's output maps in order, each with its weight in the loss."""
        return _MAP_WEIGHTS[self.network]
