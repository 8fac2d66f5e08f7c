"""Checksums of all that a figure is drawn from, by which the next report knows it again."""

import hashlib
import io
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import contourpy
import matplotlib as mpl
import pandas as pd

from cartocell_bmz import __version__
from cartocell_bmz.report.content import PlannedDrawing

_DRAWING_CODE = ("report/plots", "report/pictures", "core/columns")


class _PicklerOfValues(pickle.Pickler):
    """Takes only the values of a table, whose own pickle also holds whatever pandas has cached."""

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, pd.DataFrame | pd.Series):
            table = pd.DataFrame(obj)
            return tuple, (
                [*table.columns, pd.util.hash_pandas_object(table).to_numpy().tobytes()],
            )
        return NotImplemented


def keys_of_figures(drawing: PlannedDrawing) -> list[str]:
    """Give each figure a key, which changes with any argument of its drawing, and with the code."""
    file = io.BytesIO()
    pickler = _PicklerOfValues(file)
    # Or the bytes would depend on which of two equal objects are one and the same.
    pickler.fast = True
    pickler.dump((_code_checksum(), drawing.draw))
    checksum = hashlib.sha256(file.getvalue()).hexdigest()
    return [f"{checksum}-{number}" for number in range(len(drawing.plan))]


@cache
def _code_checksum() -> str:
    """Hash the source too, since an install from Git can change without a new version."""
    versions = [__version__, mpl.__version__, contourpy.__version__]
    package = Path(__file__).parents[2]
    files = sorted(file for name in _DRAWING_CODE for file in (package / name).glob("*.py"))
    return hashlib.sha256(
        b"".join([repr(versions).encode(), *map(Path.read_bytes, files)])
    ).hexdigest()
