"""What the user can set for a run. It is checked before any image is read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, field_validator, model_validator

from cartocell_bmz.choices import Device
from cartocell_bmz.grid import MDCK_CELL_SIZE
from cartocell_bmz.io.images import checked_axes

Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """The options of `predict`, under the same names. Lengths are in µm."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    voxel_size: tuple[Length, Length, Length] | None = None
    force_voxel_size: bool = False
    axes: str | None = None
    channel: tuple[StrictInt | str, ...] = ()
    cell_size: Length = MDCK_CELL_SIZE
    model: str | Path = "cysts"
    device: Device = "auto"

    @field_validator("axes")
    @classmethod
    def _known_axes(cls, axes: str | None) -> str | None:
        return axes if axes is None else checked_axes(axes)

    @field_validator("channel", mode="before")
    @classmethod
    def _one_or_several(cls, channel: Any) -> Any:
        return [channel] if isinstance(channel, str | int) else channel

    @model_validator(mode="after")
    def _forced_size_is_given(self) -> "Settings":
        if self.force_voxel_size and not self.voxel_size:
            raise ValueError("--force-voxel-size needs --voxel-size Z Y X")
        return self
