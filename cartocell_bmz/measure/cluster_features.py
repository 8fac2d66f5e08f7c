"""Gathering what is measured of one cluster's cells, and measuring its cysts from that."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cartocell_bmz.core.columns import cell_column, channel_column_name
from cartocell_bmz.core.grid import Array
from cartocell_bmz.measure import cells as cell_features
from cartocell_bmz.measure.anatomy import Anatomy
from cartocell_bmz.measure.blocks import BlockAnatomy, map_blocks
from cartocell_bmz.measure.cells import Features
from cartocell_bmz.measure.cyst import CystMeasurements, measure_cyst, measure_territories
from cartocell_bmz.measure.faces import Faces
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.measure.intensity import Channel, IntensitySampler, Surroundings
from cartocell_bmz.measure.monolayer import measure_island
from cartocell_bmz.measure.neighbours import Contacts
from cartocell_bmz.measure.nuclei import Nuclei, nuclear_features
from cartocell_bmz.measure.scutoids import find_scutoids, spanning_cells, typical_cell_size
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.measure.stains import Stains

_FACES_AT_ONCE = 2**21


def _spanning_cells(anatomy: Anatomy) -> Array:
    """Find `spanning_cells` in a large cluster, for some cells at a time."""
    size = len(anatomy.kind)
    part_count = len(anatomy.faces.cell) // _FACES_AT_ONCE + 1
    spans = np.zeros(size, bool)
    for part in range(part_count):
        faces = anatomy.faces[(np.arange(size) % part_count == part)[anatomy.faces.cell]]
        spans |= spanning_cells(cell_features.classify_faces(anatomy.with_faces(faces)), size)
    return spans


class _BlockFindings(NamedTuple):
    """The `ClusterFeatures` of a block, without its voxels and faces."""

    is_own: Array
    features: Features
    contacts: Contacts
    split: Array
    cysts_lacking: dict[int | None, set[int]]
    is_too_coarse_for_scutoids: bool


class ClusterFeatures:
    """The features of one cluster's cells, from which its cysts are measured."""

    def __init__(self, anatomy: Anatomy, settings: MeasureSettings, stains: Stains) -> None:
        self.anatomy = anatomy
        self.sides: dict[str, Faces] = {}
        self.is_too_coarse_for_scutoids = False
        self._settings = settings
        self._stains = stains
        self._features: Features = {}
        self._contacts = Contacts({}, set(), set())
        self._split = np.zeros(len(anatomy.kind), bool)
        self._cysts_lacking: dict[int | None, set[int]] = defaultdict(set)
        """By channel, the cysts that it does not cover."""

    def measure_cells(self, nuclei: Nuclei | None, cell_size: Array | None = None) -> None:
        """Measure all of each cell but its intensities. `cell_size` is for `find_scutoids`."""
        anatomy = self.anatomy
        if self._stains.cells_are_territories:
            self._features = cell_features.territory_features(anatomy)
        else:
            self._measure_shapes(cell_size)
        if nuclei is not None:
            self._features |= nuclear_features(anatomy, self.sides, nuclei)
            count = self._features["nucleus_count"][: anatomy.cluster.count + 1]
            is_unsearched = np.isin(anatomy.cluster.ids, list(self._stains.unsearched_cells))
            count[is_unsearched & (count == 0)] = np.nan

    def measure_in_blocks(
        self,
        nuclei: Nuclei | None,
        channels: Sequence[Channel],
        labels: Array,
        nucleus_labels: Array | None,
        threads: int,
    ) -> None:
        """Measure the cells of a large cluster, with their intensities, block by block.

        `labels` and `nucleus_labels` are those of the whole image.
        """
        anatomy = self.anatomy
        cluster = anatomy.cluster
        backgrounds = list(map(Surroundings(anatomy, labels).background, channels))
        cell_size = None
        if not self._stains.cells_are_territories:
            cell_size = typical_cell_size(anatomy, _spanning_cells(anatomy))
            spaces = replace(anatomy, runs=anatomy.runs[anatomy.runs.label > cluster.count])
            self._features = cell_features.shape_features(spaces, self._split)

        def measure(block: BlockAnatomy) -> _BlockFindings:
            part = ClusterFeatures(block, self._settings, self._stains)
            ids = cluster.ids[np.flatnonzero(block.is_own)]
            own = nuclei and replace(nuclei, runs=nuclei.runs[np.isin(nuclei.runs.label, ids)])
            part.measure_cells(own, cell_size)
            if channels:
                part.sides = {side: of[block.is_own[of.cell]] for side, of in part.sides.items()}
                sampler = IntensitySampler(block, part.sides, labels, nucleus_labels)
                for number, channel in enumerate(channels, start=1):
                    values = sampler.read(channel, backgrounds[number - 1])
                    part.add_channel(number, values, sampler.cells_in(channel.missing))
            return _BlockFindings(
                block.is_own,
                part._features,
                part._contacts,
                part._split,
                part._cysts_lacking,
                part.is_too_coarse_for_scutoids,
            )

        for findings in map_blocks(measure, anatomy, threads):
            self._take_cells(findings)
        walls = dict(sorted(self._contacts.walls.items()))
        self._contacts = replace(self._contacts, walls=walls)

    def _take_cells(self, block: _BlockFindings) -> None:
        """Copy what a block found of its own cells. A wall goes with its lower cell."""
        is_own = block.is_own
        for name, values in block.features.items():
            self._features[name] = np.where(is_own, values, self._features.get(name, np.nan))
        self._split |= block.split & is_own
        self.is_too_coarse_for_scutoids |= block.is_too_coarse_for_scutoids
        walls = {pair: area for pair, area in block.contacts.walls.items() if is_own[pair[0]]}
        self._contacts.walls.update(walls)
        self._contacts.apical.update(block.contacts.apical & walls.keys())
        self._contacts.basal.update(block.contacts.basal & walls.keys())
        for channel, cysts in block.cysts_lacking.items():
            self._cysts_lacking[channel] |= cysts

    def _measure_shapes(self, cell_size: Array | None) -> None:
        anatomy = self.anatomy
        self.sides = cell_features.classify_faces(anatomy)
        self._contacts = cell_features.find_contacts(anatomy, self.sides, self._settings)
        self._split = cell_features.find_split_cells(anatomy)
        self._features = cell_features.shape_features(anatomy, self._split)
        self._features |= cell_features.face_features(anatomy, self.sides, self._contacts)
        scutoids = find_scutoids(anatomy, self.sides, self._contacts, cell_size)
        self._features |= scutoids.features
        self.is_too_coarse_for_scutoids = scutoids.is_too_coarse

    def add_channel(self, channel: int, values: Features, unimaged_cells: Array) -> None:
        """Add a channel's features, and say which cells it does not cover."""
        self._cysts_lacking[channel] = set(self.anatomy.cyst[unimaged_cells].tolist())
        for name, column in values.items():
            self._features[channel_column_name(channel, name)] = column

    def measure_cysts(self, lumen_seeds: Array) -> list[CystMeasurements]:
        """Measure each cyst. `lumen_seeds` has a voxel of each label that was taken as a lumen."""
        anatomy = self.anatomy
        seeds = lumen_seeds - anatomy.cluster.corner
        seeds = seeds[((seeds >= 0) & (seeds < anatomy.regions.shape)).all(axis=1)]
        cysts_by_flag = {
            CystFlag.LUMEN_FROM_LABEL: set(anatomy.cyst[anatomy.regions[*seeds.T]].tolist()),
            CystFlag.CHANNEL_NOT_IMAGED: set().union(*self._cysts_lacking.values()),
        }
        features = {name: self._where_imaged(name) for name in self._features}
        cysts = []
        for number in range(anatomy.cyst.max() + 1):
            flags = {flag for flag, flagged in cysts_by_flag.items() if number in flagged}
            cysts.append(self._measure_cyst(anatomy, number, features, flags))
        return cysts

    @property
    def _measure_cyst(self) -> Callable[..., CystMeasurements]:
        if self._stains.cells_are_territories:
            return measure_island if self._settings.monolayer else measure_territories
        of_cyst = partial(measure_cyst, apical_channel=self._stains.apical_channel)
        measure: Callable[..., CystMeasurements] = (
            measure_island if self._settings.monolayer else of_cyst
        )
        return partial(measure, contacts=self._contacts, split=self._split)

    def _where_imaged(self, name: str) -> Array:
        """Give a feature, emptied in each cyst that a channel behind it does not cover.

        The means and gradients of a part of a cyst would pass for those of the whole.
        """
        values = self._features[name]
        if (column := cell_column(name)) is None:
            return values
        lacking = self._cysts_lacking[column.channel]
        if column.needs_nuclei:
            lacking = lacking | self._cysts_lacking[self._stains.nuclear_channel]
        if not lacking:
            return values
        return np.where(np.isin(self.anatomy.cyst, list(lacking)), np.nan, values)
