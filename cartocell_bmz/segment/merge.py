"""Joining watershed pieces that belong to one cell."""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cartocell_bmz.grid import MDCK_CELL_SIZE, WORKING_VOXEL_SIZE, Array, flat_steps, pair_keys
from cartocell_bmz.segment.maps import Maps, octaves

# Chosen for the best F1 on the real sets, and on simulated tissues that are in no test set.
_EVIDENCE = {
    "wall": 1,
    "depth": -0.79,
    "smaller": 0.69,
    "together": -0.11,
    "shallow": 1.31,
    "base": -0.94,
}
"""What speaks against joining two pieces, each with its weight. They join if the sum is below 0."""

_SCRAP = 0.25
_CELL_VOXELS = math.pi / 6 * MDCK_CELL_SIZE**3 / math.prod(WORKING_VOXEL_SIZE)


@dataclass(frozen=True)
class Pieces:
    """Sums over each piece's voxels and over each contact's faces, so that joining is adding."""

    bodies: Array
    """By piece: its voxels, and `size` in doublings and `distance` there."""
    contacts: dict[int, dict[int, Array]]
    """By pair of pieces: their shared faces, and `contour` and `distance` there."""

    @classmethod
    def of(cls, pieces: Array, maps: Maps) -> "Pieces":
        """Sum up a label image."""
        where, count = np.flatnonzero(pieces), int(pieces.max()) + 1
        owner = pieces.take(where)
        summed = (None, octaves(maps["size"].take(where)), maps["distance"].take(where))
        bodies = np.column_stack([np.bincount(owner, values, count) for values in summed])
        return cls(bodies.astype(float), _contacts(pieces, maps, count))

    def owners(self) -> Array:
        """Join the likeliest pair, again and again. Give the piece that each ends up in.

        The whole contact decides, so one gap in a membrane cannot join two cells.
        """
        bodies, contacts = self.bodies.copy(), {a: dict(row) for a, row in self.contacts.items()}

        def cost(a: int, b: int) -> float:
            signs = _signs(bodies[a].tolist(), bodies[b].tolist(), contacts[a][b].tolist())
            return sum(weight * signs[name] for name, weight in _EVIDENCE.items())

        queue = [(cost(a, b), a, b) for a, row in contacts.items() for b in row if a < b]
        heapq.heapify(queue)
        merges = []
        while queue and queue[0][0] < 0:
            listed, kept, gone = heapq.heappop(queue)
            if gone not in contacts.get(kept, ()) or cost(kept, gone) != listed:
                continue
            merges.append((kept, gone))
            bodies[kept] += bodies[gone]
            for other, sums in contacts.pop(gone).items():
                del contacts[other][gone]
                if other != kept:
                    contacts[kept][other] = contacts[other][kept] = sums + contacts[kept].get(
                        other, 0
                    )
            for other in contacts[kept]:
                heapq.heappush(queue, (cost(kept, other), kept, other))
        merges += _scraps(bodies[:, 0], contacts)
        owner = np.arange(len(bodies), dtype=np.int32)
        for kept, gone in reversed(merges):
            owner[gone] = owner[kept]
        return owner


def _scraps(voxels: Array, contacts: dict[int, dict[int, Array]]) -> list[tuple[int, int]]:
    """Give each piece that is tiny beside its neighbours to the one behind the faintest wall."""
    merges = []
    for piece in sorted(contacts, key=voxels.__getitem__):
        larger = {
            other: sums for other, sums in contacts[piece].items() if voxels[other] > voxels[piece]
        }
        if larger and voxels[piece] < _SCRAP * min(
            np.median(voxels[list(contacts[piece])]), _CELL_VOXELS
        ):
            # A contact of a few faces says little, so it counts as a strong wall.
            walls = {other: (sums[1] + 10) / (sums[0] + 10) for other, sums in larger.items()}
            merges.append((min(walls, key=walls.__getitem__), piece))
    return merges


def _signs(first: list[float], second: list[float], contact: list[float]) -> dict[str, float]:
    # How much of a whole cell each piece is, by the size that its own voxels expect.
    shares = [count / (_CELL_VOXELS * 8 ** (size / count)) for count, size, _ in (first, second)]
    return {
        "wall": contact[1] / contact[0],
        "depth": contact[2] / contact[0],
        "smaller": min(*shares, 0.8),
        "together": min(max(sum(shares), 1), 2),
        "shallow": min(first[2] / first[0], second[2] / second[0], 0.35),
        "base": 1,
    }


def _contacts(pieces: Array, maps: Maps, count: int) -> dict[int, dict[int, Array]]:
    keys, values = [], []
    padded = np.pad(pieces, [(0, 1)] * 3)
    flat, sides = padded.ravel(), [np.pad(maps[n], [(0, 1)] * 3) for n in ("contour", "distance")]
    for step in flat_steps(padded):
        near = np.flatnonzero(flat[:-step] != flat[step:])
        near = near[(flat[near] > 0) & (flat[near + step] > 0)]
        keys.append(pair_keys(flat[near], flat[near + step], count))
        values.append([(side.take(near) + side.take(near + step)) / 2 for side in sides])
    pairs, index = np.unique(np.concatenate(keys), return_inverse=True)
    sums = np.column_stack([np.bincount(index, v) for v in (None, *np.concatenate(values, axis=1))])
    contacts: dict[int, dict[int, Array]] = defaultdict(dict)
    for key, own in zip(pairs.tolist(), sums, strict=True):
        low, high = divmod(key, count)
        contacts[low][high] = contacts[high][low] = own
    return dict(contacts)
