"""The frozen test set: 100 simulated cysts that neither train nor choose any model."""

import cartocell_bmz as cc

FIRST_SEED = 20_000
COUNT = 100
# For every tenth cyst, its cell count and mean brightness. They show if the simulator has changed.
FINGERPRINTS = {
    0: (137, 117.2),
    10: (32, 89.2),
    20: (67, 74.2),
    30: (50, 292.0),
    40: (66, 152.7),
    50: (35, 102.5),
    60: (93, 156.3),
    70: (121, 208.4),
    80: (46, 128.9),
    90: (41, 212.3),
}


def frozen_cyst(number):
    """Simulate one of the set, counted from 0."""
    sample = cc.simulate_cyst(FIRST_SEED + number)
    if number in FINGERPRINTS:
        cells, brightness = FINGERPRINTS[number]
        if sample.cells.max() != cells or abs(sample.image.mean() / brightness - 1) > 0.002:
            raise SystemExit("The simulator no longer gives the frozen set. Undo that change.")
    return sample
