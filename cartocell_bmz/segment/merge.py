"""Joining watershed pieces that belong to one cell."""

import heapq
from collections import defaultdict

import numpy as np

from cartocell_bmz.grid import Array, pair_keys

_Contacts = dict[int, dict[int, tuple[float, float]]]


def merge_across_weak_walls(pieces: Array, wall: Array, weakest: float) -> Array:
    """Join neighbours, weakest first, while `wall` averages below `weakest` where they touch.

    The whole contact decides, so one gap in a membrane cannot join two cells.
    """
    contacts = _contacts(pieces, wall)
    queue = [(t / n, a, b) for a, row in contacts.items() for b, (t, n) in row.items() if a < b]
    heapq.heapify(queue)
    merges = []
    while queue and queue[0][0] < weakest:
        strength, kept, gone = heapq.heappop(queue)
        total, faces = contacts[kept].get(gone, (np.inf, 1))
        if total / faces != strength:
            continue
        merges.append((kept, gone))
        for other, (total, faces) in contacts.pop(gone).items():
            del contacts[other][gone]
            if other != kept:
                own_total, own_faces = contacts[kept].get(other, (0, 0))
                total, faces = total + own_total, faces + own_faces
                contacts[kept][other] = contacts[other][kept] = total, faces
                heapq.heappush(queue, (total / faces, kept, other))
    owner = np.arange(pieces.max() + 1, dtype=pieces.dtype)
    for kept, gone in reversed(merges):
        owner[gone] = owner[kept]
    return np.asarray(owner[pieces])


def _contacts(pieces: Array, wall: Array) -> _Contacts:
    """Give, for each pair of pieces, the sum of `wall` over their shared faces and the count."""
    base = int(pieces.max()) + 1
    keys, values = [], []
    for axis in range(3):
        ids, strength = np.moveaxis(pieces, axis, 0), np.moveaxis(wall, axis, 0)
        touching = (ids[:-1] != ids[1:]) & (ids[:-1] > 0) & (ids[1:] > 0)
        keys.append(pair_keys(ids[:-1][touching], ids[1:][touching], base))
        values.append((strength[:-1][touching] + strength[1:][touching]) / 2)
    pairs, index, counts = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    totals = np.bincount(index, np.concatenate(values))
    contacts: _Contacts = defaultdict(dict)
    for key, total, count in zip(pairs.tolist(), totals.tolist(), counts.tolist(), strict=True):
        low, high = divmod(key, base)
        contacts[low][high] = contacts[high][low] = total, count
    return contacts
