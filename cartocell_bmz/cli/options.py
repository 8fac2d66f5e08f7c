"""Options that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from cartocell_bmz import choices
from cartocell_bmz.errors import UsageError

Output = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote there.")]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Settings from a file. Options win over it.")
]
VoxelSize = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="Z Y X", help="Voxel size in µm, for files that state none."),
]
ForceVoxelSize = Annotated[
    bool | None,
    Option("--force-voxel-size", help="Use --voxel-size even where a file states its own."),
]
Axes = Annotated[
    str | None, Option(metavar="ORDER", help="Axis order, such as ZCYX, where a file's is unclear.")
]
Channel = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A channel with cell outlines: name or number from 1. Repeatable."),
]
CellSize = Annotated[
    float | None,
    Option(
        metavar="UM", help="Diameter of a ball of a typical cell's volume.", show_default="11.5"
    ),
]
Device = Annotated[
    choices.Device | None,
    Option(help="Where the network runs. auto takes CUDA if it works.", show_default="auto"),
]


def has_train_extra() -> bool:
    """Say whether training, import and the official package test can run."""
    return all(map(find_spec, ("torch", "onnx", "h5py", "bioimageio")))


def require_train_extra() -> None:
    """Stop with the command that installs it."""
    if not has_train_extra():
        raise UsageError('This needs the train extra. In the source folder: pip install ".[train]"')
