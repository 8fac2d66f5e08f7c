"""Score a model with default settings: python benchmarks/accuracy.py [MODEL] [--real-only]."""

import argparse

import numpy as np
import real_data

import cartocell_bmz as cc
from cartocell_bmz.stats.matching import Matching

# No seed from here on was used to choose the model or its decoder.
FIRST_TEST_SEED = 10_000


def pooled(pairs, model):
    """Segment each (image, true cells) pair and describe the pooled scores."""
    matches = [
        cc.match_labels(truth, cc.segment_image(image, model).cells) for image, truth in pairs
    ]
    half, strict = (sum((m[iou] for m in matches), Matching()) for iou in (0.5, 0.75))
    return (
        f"{half.true_positives + half.false_negatives} cells, F1 {half.f1:.3f} at IoU 0.5 and "
        f"{strict.f1:.3f} at 0.75, panoptic quality {half.panoptic_quality:.3f} at 0.5"
    )


def lumen_survives(sample, model):
    """Say whether one enclosed lumen is found, and most of it lies in the true one."""
    found = cc.segment_image(sample.image, model)
    inside = sample.lumens.to_numpy()[found.lumens.to_numpy() > 0] > 0
    return found.lumen_count == 1 and inside.mean() > 0.5


def small_lumen_cysts(count):
    """Yield cysts whose lumen has the volume of a ball of 5 to 10 µm."""
    seed = FIRST_TEST_SEED
    while count:
        sample = cc.simulate_cyst(seed, "small-lumen")
        volume = int((sample.lumens > 0).sum()) * np.prod(real_data.CYST_VOXEL_SIZE)
        if 5 <= np.cbrt(6 * volume / np.pi) <= 10:
            count -= 1
            yield sample
        seed += 1


def main():
    """Print one line per set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="cysts")
    parser.add_argument("--real-only", action="store_true")
    arguments = parser.parse_args()
    model = cc.load_model(arguments.model)
    if real_data.CYST.exists():
        found = cc.segment_image(real_data.cyst_image(), model)
        score = real_data.point_score(found.cells)
        print(
            f"Real cyst: {found.cell_count} cells, {found.lumen_count} lumen, "
            f"point score {score:.3f}"
        )
        glands = real_data.labelled_stacks("salivary", real_data.GLAND_VOXEL_SIZE)
        print("Real salivary glands:", pooled(glands, model))
    else:
        print("No real data: set CARTOCELL_DATA.")
    if not arguments.real_only:
        samples = map(cc.simulate_cyst, range(FIRST_TEST_SEED, FIRST_TEST_SEED + 50))
        print("50 simulated cysts:", pooled(((s.image, s.cells) for s in samples), model))
        survivors = sum(lumen_survives(sample, model) for sample in small_lumen_cysts(50))
        print(f"Simulated lumens of 5 to 10 µm: {survivors} of 50 survive")


if __name__ == "__main__":
    main()
