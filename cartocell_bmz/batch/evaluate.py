"""Scoring one folder of labels against another."""

from pathlib import Path

import pandas as pd

from cartocell_bmz.grid import Array
from cartocell_bmz.io.images import naming
from cartocell_bmz.io.labels import label_ids, label_source, pair_by_name
from cartocell_bmz.stats.matching import THRESHOLDS, Matching, match_labels

COUNTS = ("true_positives", "false_positives", "false_negatives")
SCORES = ("precision", "recall", "accuracy", "f1", "panoptic_quality")


def evaluate(truth: Path, found: Path) -> pd.DataFrame:
    """Give a row per image and IoU threshold, then rows with no image name that pool the counts."""
    by_image = {}
    for name, (true_path, found_path) in pair_by_name(_labels_in(truth), _labels_in(found)).items():
        true_ids, found_ids = _ids(true_path), _ids(found_path)
        with naming(found_path):
            by_image[name] = match_labels(true_ids, found_ids)
    by_image[""] = {t: sum((m[t] for m in by_image.values()), Matching()) for t in THRESHOLDS}
    return pd.DataFrame(
        {"image": name, "iou": threshold} | {key: getattr(match, key) for key in COUNTS + SCORES}
        for name, matches in by_image.items()
        for threshold, match in matches.items()
    )


def _labels_in(path: Path) -> Path:
    """Let a results folder, or one from `simulate`, stand for its cell labels."""
    return path / "labels" if (path / "labels").is_dir() else path


def _ids(path: Path) -> Array:
    with naming(path):
        return label_ids(label_source(path))
