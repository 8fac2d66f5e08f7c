"""Scoring one folder of labels against another."""

import logging
from pathlib import Path

import pandas as pd

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array, VoxelSize
from cartocell_bmz.io.images import naming
from cartocell_bmz.io.labels import label_ids, label_source, pair_by_name
from cartocell_bmz.io.source import Source
from cartocell_bmz.measure.options import MeasureSettings
from cartocell_bmz.measure.pipeline import measure_cells
from cartocell_bmz.stats import feature_errors
from cartocell_bmz.stats.matching import THRESHOLDS, Matching, match_labels

COUNTS = ("true_positives", "false_positives", "false_negatives")
SCORES = ("precision", "recall", "accuracy", "f1", "panoptic_quality")

_log = logging.getLogger(__name__)


def evaluate(
    truth: Path, found: Path, voxel_size: VoxelSize | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the matching scores and the feature errors.

    Scores have a row per image and IoU threshold, then rows with no image name that pool the
    counts. Errors have a row per closed true cyst and feature.
    """
    by_image, errors = {}, []
    for name, paths in pair_by_name(_labels_in(truth), _labels_in(found)).items():
        sources, ids = zip(*map(_read, paths), strict=True)
        with naming(paths[1]):
            by_image[name] = match_labels(*ids)
        try:
            spacing = next((s for s in sources if all(s.stated_voxel_size)), sources[0]).voxel_size(
                voxel_size
            )
        except CartoCellError as error:
            _log.warning("No feature errors for %s. %s", name, error)
            continue
        measured = [measure_cells(labels, spacing, [], MeasureSettings()) for labels in ids]
        errors += feature_errors.feature_errors(*measured).assign(image=name).to_dict("records")
    by_image[""] = {t: sum((m[t] for m in by_image.values()), Matching()) for t in THRESHOLDS}
    scores = pd.DataFrame(
        {"image": name, "iou": threshold} | {key: getattr(match, key) for key in COUNTS + SCORES}
        for name, matches in by_image.items()
        for threshold, match in matches.items()
    )
    return scores, pd.DataFrame(errors, columns=["image", *feature_errors.COLUMNS])


def _labels_in(path: Path) -> Path:
    """Let a results folder, or one from `simulate`, stand for its cell labels."""
    return path / "labels" if (path / "labels").is_dir() else path


def _read(path: Path) -> tuple[Source, Array]:
    with naming(path):
        source = label_source(path)
        return source, label_ids(source)
