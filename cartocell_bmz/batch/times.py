"""When each frame of an experiment's movies was taken, and which frames are at the same time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cartocell_bmz.batch.records import Planned

TIME_COLUMNS = ("time_point", "time_h")

_SAME_TIME_IN_INTERVALS = 0.25
"""Stamps drift, since a stage takes its time, so frames this close are at the same time."""


@dataclass(frozen=True)
class Times:
    """The times of an experiment that has a movie. Every table here has a row for each image."""

    stated: pd.DataFrame
    """`time_point` and `time_h` as the files have them, and empty for stills."""
    shared: pd.DataFrame
    """The same as text that is equal for equal times. A still counts as a movie's first frame.

    It lacks `time_h` unless every movie states its times, and `time_point` if the movies' frames
    are not the same time apart.
    """

    @classmethod
    def of(cls, images: Sequence[Planned]) -> "Times | None":
        """Work them out; None if no image is a frame of a movie."""
        frames = {image.image: image.frame for image in images if image.frame}
        if not frames:
            return None
        stated = pd.DataFrame(
            [(frame.time, frame.time_h) for frame in frames.values()], list(frames), TIME_COLUMNS
        ).astype({"time_point": "Int64", "time_h": float})
        has_hours = stated["time_h"].notna().all()
        stated = stated.reindex([image.image for image in images])
        points = stated["time_point"].fillna(1)
        shared = pd.DataFrame({"time_point": points.astype(str)})
        if has_hours:
            shared["time_h"] = _aligned(stated["time_h"].fillna(0), points)
            if len(shared.drop_duplicates()) > shared.nunique().min():
                del shared["time_point"]
        return cls(stated, shared)

    def column_for(self, wanted: str) -> str:
        """Give the column that serves for `time_point`, `time_h` or `time`."""
        return wanted if wanted in self.shared else str(self.shared.columns[-1])


def _aligned(hours: pd.Series, points: pd.Series) -> pd.Series:
    """Give nearly equal times one name: their median, to three digits or as many as part them."""
    intervals = (hours / (points - 1))[(points > 1) & (hours > 0)]
    reach = _SAME_TIME_IN_INTERVALS * intervals.min() if len(intervals) else 0
    starts: list[float] = []
    for time in np.unique(hours):
        if not starts or time > starts[-1] + reach:
            starts.append(time)
    medians = hours.groupby(np.searchsorted(starts, hours, side="right")).transform("median")
    for digits in range(3, 10):
        rounded = medians.map(f"{{:.{digits}g}}".format).astype(float)
        if rounded.nunique() == len(starts):
            break
    return rounded.map("{:.9g}".format)
