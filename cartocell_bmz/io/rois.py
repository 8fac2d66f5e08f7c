"""ImageJ regions of interest, as polygons."""

from pathlib import Path

import numpy as np

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array
from cartocell_bmz.io.source import damage_reported

ROI_SUFFIXES = (".roi", ".zip")


def read_rois(path: Path) -> list[Array]:
    """Give the (n, 2) outlines, y and x in pixels, of a `.roi` file or a ROI Manager's zip."""
    from roifile import ROI_TYPE, roiread

    with damage_reported("an ImageJ ROI file"):
        found = roiread(path)
        rois = found if isinstance(found, list) else [found]
        outlines = []
        for roi in rois:
            if roi.roitype in (
                ROI_TYPE.POINT,
                ROI_TYPE.LINE,
                ROI_TYPE.POLYLINE,
                ROI_TYPE.FREELINE,
                ROI_TYPE.ANGLE,
            ):
                raise CartoCellError(
                    f"The ROI '{roi.name}' is a point or a line. Draw an area round each cyst."
                )
            if roi.roitype == ROI_TYPE.OVAL:
                angle = np.linspace(0, 2 * np.pi, 64)[:, None]
                low, high = np.array([roi.top, roi.left]), np.array([roi.bottom, roi.right])
                outlines.append(
                    (low + high + (high - low) * np.hstack([np.sin(angle), np.cos(angle)])) / 2
                )
            else:
                outlines += [
                    np.asarray(part, float)[:, ::-1] for part in roi.coordinates(multi=True)
                ]
        if not outlines:
            raise ValueError("it holds no ROI")
        return outlines
