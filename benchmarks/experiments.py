"""How often the tests find what is there, and what is not: python benchmarks/experiments.py."""

from itertools import product

import numpy as np
import pandas as pd

from cartocell_bmz.stats.design import Design
from cartocell_bmz.stats.experiment import run_tests

HEIGHT = "mean_height_um"
EXPERIMENTS = 500


def simulated_cysts(rng, change=0.0, ages=("4", "7", "10"), paired=True, cultures=3):
    """Tabulate 15 cysts a dish: SD 10% between cultures, 4% between dishes, 15% between cysts."""
    vigour, dishes = rng.normal(1, 0.1, (2, cultures)), []
    for (treated, condition), culture, (older, age) in product(
        enumerate(("control", "treated")), range(cultures), enumerate(ages)
    ):
        side = 0 if paired else treated
        mean = (8 + older) * (1 + change * treated) * vigour[side, culture] * rng.normal(1, 0.04)
        dishes += [
            (condition, f"{side}{culture}", age, mean * rng.normal(1, 0.15)) for _ in range(15)
        ]
    return pd.DataFrame(dishes, columns=["condition", "replicate", "age", HEIGHT]).assign(
        status="ok"
    )


def share_found(**experiment):
    """Give the share of experiments in which height, the primary feature, differs at p < 0.05."""
    rng, design = np.random.default_rng(0), Design([], [HEIGHT], factor="age")
    tables = (run_tests(simulated_cysts(rng, **experiment), design) for _ in range(EXPERIMENTS))
    return np.mean([table["p_adjusted"].iloc[0] < 0.05 for table in tables])


if __name__ == "__main__":
    print(f"No change, paired cultures: {share_found():.1%}")
    print(f"No change, separate cultures: {share_found(paired=False):.1%}")
    print(f"20% higher, paired cultures: {share_found(change=0.2):.1%}")
    print(f"20% lower, paired cultures: {share_found(change=-0.2):.1%}")
