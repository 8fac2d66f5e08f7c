"""Measuring a label image: its tables of cysts, cells, lumens and pairs of neighbours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from cartocell_bmz.core.columns import conform_table, tables
from cartocell_bmz.core.grid import Array, VoxelSize
from cartocell_bmz.core.missing.record import missing_notes
from cartocell_bmz.core.notes import Note
from cartocell_bmz.core.threads import map_in_threads
from cartocell_bmz.measure.cells import Features
from cartocell_bmz.measure.channel_reading import Channels, read_channels
from cartocell_bmz.measure.cluster_features import ClusterFeatures
from cartocell_bmz.measure.clusters import CystGroups
from cartocell_bmz.measure.image_anatomy import ImageAnatomy, find_anatomy
from cartocell_bmz.measure.intensity import Channel, IntensitySampler, Surroundings
from cartocell_bmz.measure.likely_errors import flag_likely_errors
from cartocell_bmz.measure.monolayer import LOOKS_LIKE_A_SHEET, measure_monolayer
from cartocell_bmz.measure.monolayer_anatomy import as_monolayer
from cartocell_bmz.measure.nuclei import Nuclei, label_nuclei
from cartocell_bmz.measure.scutoids import TOO_COARSE_FOR_SCUTOIDS
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.measure.stains import OUTLINES_ONLY, Stains
from cartocell_bmz.measure.status import classify_cysts

Labels = TypeVar("Labels")


@dataclass(frozen=True)
class Measurements(Generic[Labels]):
    """The tables of one image, with the last slice as the top, and the labels that they describe.

    Attributes
    ----------
    cysts
        The rows of `cysts.csv`. No table here has the column `image`.
    cells
        The rows of `cells.csv`.
    lumens
        The rows of `lumens.csv`.
    edges
        The rows of `edges.csv`.
    cell_labels
        (z, y, x) ids of the cells that were given, after the changes that `notes` lists.
    lumen_labels
        (z, y, x) ids of the lumens.
    notes
        What was changed or left out before measuring.
    nucleus_labels
        (z, y, x) each nucleus under its cell's id. None if no nuclei were given.
    """

    cysts: pd.DataFrame
    cells: pd.DataFrame
    lumens: pd.DataFrame
    edges: pd.DataFrame
    cell_labels: Labels
    lumen_labels: Labels
    notes: list[Note]
    nucleus_labels: Labels | None = None


def measure_cells(
    labels: Array,
    spacing: VoxelSize,
    channels: Channels,
    settings: MeasureSettings,
    groups: CystGroups | None = None,
    threads: int = 1,
    missing: Array | None = None,
    stains: Stains = OUTLINES_ONLY,
) -> Measurements[Array]:
    """Measure every cyst and cell of a label image.

    Parameters
    ----------
    labels
        (z, y, x) cell ids, with 0 for the background. They are tidied and repaired first.
    spacing
        The voxel size as z, y, x in µm, before the z correction of `settings`.
    channels
        For each channel, a function that reads its (z, y, x) stack. There may be none.
    settings
        How to measure.
    groups
        The cysts that the user defined in proofreading.
    threads
        The number of threads; 0 for one on each core.
    missing
        A (z, y, x) mask of what was not imaged when the labels were made, which counts as outside
        the stack. What only one channel lacks is left out of that channel's intensities.
    stains
        What the stains other than the outlines show.

    Returns
    -------
    Measurements
        The tables, and the labels that they describe. Cysts are numbered by their lowest cell id.
        A monolayer is one cyst, whose side in `settings` takes the last slice as the top.
    """
    anatomy = find_anatomy(
        labels,
        spacing,
        missing=missing,
        threads=threads,
        lumen_label=settings.lumen_label,
        z_correction=settings.z_correction,
        groups=groups,
    )
    return measure_anatomy(anatomy, channels, settings, threads, stains)


def measure_anatomy(
    anatomy: ImageAnatomy,
    channels: Channels,
    settings: MeasureSettings,
    threads: int = 1,
    stains: Stains = OUTLINES_ONLY,
) -> Measurements[Array]:
    """Measure labels whose lumens and cysts have been found already. No cell is changed.

    Parameters
    ----------
    anatomy
        The result of `find_anatomy`.
    channels, settings, threads, stains
        As for `measure_cells`. A `lumen_label` in the settings has no effect here.

    Returns
    -------
    Measurements
        The tables, and the labels that they describe.
    """
    anatomy = anatomy.with_z_correction(settings.z_correction, threads)
    notes = [*missing_notes(anatomy.missing), *anatomy.notes]
    monolayer = None
    if settings.monolayer and anatomy.clusters:
        shape = anatomy.cells.shape
        monolayer = as_monolayer(anatomy.clusters, settings.monolayer, shape, anatomy.missing)
        anatomy = replace(anatomy, clusters=monolayer.clusters)
    elif anatomy.is_mostly_sheets:
        notes.append(LOOKS_LIKE_A_SHEET)
    nuclei = None if stains.nuclei is None else label_nuclei(anatomy.cells, stains.nuclei)
    nucleus_labels = None if nuclei is None else nuclei.paint(anatomy.cells)
    clusters = [ClusterFeatures(each, settings, stains) for each in anatomy.clusters]
    of_channels = _measure_cells(clusters, channels, anatomy, nuclei, nucleus_labels, threads)
    if any(cluster.is_too_coarse_for_scutoids for cluster in clusters):
        notes.append(TOO_COARSE_FOR_SCUTOIDS)
    notes += of_channels

    by_cluster = list(
        map_in_threads(lambda c: c.measure_cysts(anatomy.lumen_seeds), clusters, threads)
    )
    # What territories enclose is a guess, and a small lumen would not show at all.
    has_lumens = not stains.cells_are_territories
    cysts = []
    for index in anatomy.cysts:
        cyst = by_cluster[index.cluster][index.number]
        lumens = cyst.lumens | {"lumen": index.lumen_ids} if has_lumens else {}
        cysts.append(replace(cyst, lumens=lumens))
    if monolayer:
        islands = dict(zip((index.cluster for index in anatomy.cysts), cysts, strict=True))
        field, of_field = measure_monolayer(
            monolayer, [islands[n] for n in sorted(islands)], stains
        )
        cysts = [field]
        notes += of_field

    declared = tables(len(channels))
    rows = [cyst.row | {"cyst": number} for number, cyst in enumerate(cysts, start=1)]
    if stains.apical_channel:
        rows = [{"apical_side": ""} | row for row in rows]
    cyst_table = conform_table(pd.DataFrame(rows), declared["cysts"])
    cell_table = conform_table(_join_cysts([cyst.cells for cyst in cysts]), declared["cells"])
    edge_table = conform_table(_join_cysts([cyst.edges for cyst in cysts]), declared["edges"])
    flag_likely_errors(cyst_table, cell_table, edge_table)
    classify_cysts(cyst_table)
    return Measurements(
        cysts=cyst_table,
        cells=cell_table,
        lumens=conform_table(_join_cysts([cyst.lumens for cyst in cysts]), declared["lumens"]),
        edges=edge_table,
        cell_labels=anatomy.cells,
        lumen_labels=anatomy.lumens if has_lumens else np.zeros(anatomy.cells.shape, np.uint16),
        notes=notes,
        nucleus_labels=nucleus_labels,
    )


def _measure_cells(
    clusters: Sequence[ClusterFeatures],
    readers: Channels,
    anatomy: ImageAnatomy,
    nuclei: Nuclei | None,
    nucleus_labels: Array | None,
    threads: int,
) -> list[Note]:
    """Measure the clusters' cells in every channel, and return notes on what channels lack."""
    notes: list[Note] = []
    channels: Iterable[Channel] = read_channels(readers, anatomy.missing, anatomy.voxel_size, notes)
    if large := [each for each in clusters if each.anatomy.cluster.is_large]:
        # All channels together take less memory than the voxels to sample in all blocks.
        channels = list(channels)
        for cluster in large:
            cluster.measure_in_blocks(nuclei, channels, anatomy.cells, nucleus_labels, threads)
    small = [each for each in clusters if not each.anatomy.cluster.is_large]
    list(map_in_threads(lambda cluster: cluster.measure_cells(nuclei), small, threads))
    if not readers:
        return notes

    def prepare(cluster: ClusterFeatures) -> tuple[IntensitySampler, Surroundings]:
        sampler = IntensitySampler(cluster.anatomy, cluster.sides, anatomy.cells, nucleus_labels)
        return sampler, Surroundings(cluster.anatomy, anatomy.cells)

    prepared = list(map_in_threads(prepare, small, threads))
    for number, channel in enumerate(channels, start=1):
        for cluster, (sampler, surroundings) in zip(small, prepared, strict=True):
            values = sampler.read(channel, surroundings.background(channel))
            cluster.add_channel(number, values, sampler.cells_in(channel.missing))
    return notes


def _join_cysts(parts: Sequence[Features]) -> pd.DataFrame:
    """Concatenate the cysts' parts of one table, and number the cysts from 1."""
    frames = [pd.DataFrame(part).assign(cyst=number) for number, part in enumerate(parts, start=1)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
