"""Features of the neighbour graph. networkx gives the same values, but takes seconds on 1,000 cells."""

import math

import numpy as np
from scipy import sparse

from cartocell_bmz.grid import Array

_SOURCES_AT_ONCE = 128


def graph_of(links: Array, size: int) -> sparse.csr_array:
    """Give the symmetric adjacency matrix of (n, 2) links."""
    one_way = sparse.coo_array((np.ones(len(links)), links.reshape(-1, 2).T), (size, size))
    return (one_way + one_way.T).tocsr()


def clustering(graph: sparse.csr_array) -> Array:
    """Give the share of each cell's pairs of neighbours that are linked; NaN with no such pair."""
    degree = graph.sum(axis=1)
    possible = np.where(degree > 1, degree * (degree - 1), np.nan)
    return np.asarray((graph @ graph * graph).sum(axis=1) / possible)


def betweenness(graph: sparse.csr_array) -> Array:
    """Count shortest paths through each cell, over ordered pairs, by Brandes's method."""
    size = graph.shape[0]
    total = np.zeros(size)
    for start in range(0, size, _SOURCES_AT_ONCE):
        sources = np.arange(start, min(start + _SOURCES_AT_ONCE, size))
        paths = np.zeros((len(sources), size))
        source, cell, count = np.arange(len(sources)), sources, np.ones(len(sources))
        levels = []
        while len(cell):
            paths[source, cell] = count
            levels.append((source, cell))
            reached = (sparse.csr_array((count, (source, cell)), paths.shape) @ graph).tocoo()
            new = paths[reached.row, reached.col] == 0
            source, cell, count = reached.row[new], reached.col[new], reached.data[new]
        through = np.zeros(paths.shape)
        for far, near in zip(levels[:1:-1], levels[-2:0:-1], strict=True):
            passed = sparse.csr_array(((1 + through[far]) / paths[far], far), paths.shape) @ graph
            through[near] = paths[near] * passed[near]
        total += through.sum(axis=0)
    return total


def assortativity(graph: sparse.csr_array) -> float:
    """Correlate the degrees at the two ends of each link; NaN if all are equal."""
    degree, links = graph.sum(axis=1), graph.tocoo()
    if not links.nnz or np.ptp(degree[links.row]) == 0:
        return math.nan
    return float(np.corrcoef(degree[links.row], degree[links.col])[0, 1])
