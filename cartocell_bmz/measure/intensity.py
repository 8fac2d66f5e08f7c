"""Each channel's brightness above background: per cell, on each face and in each part."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cartocell_bmz.core.grid import Array, dilate, padded_crop, voxel_steps
from cartocell_bmz.measure.anatomy import Anatomy, RegionKind
from cartocell_bmz.measure.faces import Faces

FACE_DEPTH_UM = 0.6
INTERIOR_DEPTH_UM = 1.5
NUCLEUS_MARGIN_UM = 1.0
"""The cytoplasm is read from this far off a nucleus, whose light is blurred into it."""
_BACKGROUND_FROM_UM = 3.0
_BACKGROUND_TO_UM = 15.0
# In SDs of one voxel. A face averages some tens of voxels, so this is several standard errors.
NOISE_OF_A_FACE = 0.75
_FEWEST_GREY_LEVELS = 8
_NEAR_THE_TOP = 0.02
_FEWEST_SATURATED_VOXELS = 10
_MOST_SAMPLED = 20_000
_DETECTOR_BITS = (8, 10, 12, 14, 15, 16)


@dataclass(frozen=True)
class _Samples:
    """Voxels to average: their flat index in the image, their cell, and their weight."""

    index: Array
    cell: Array
    weight: Array | None = None

    def means(self, channel: Array, size: int) -> Array:
        """Average a channel by cell; NaN for a region with no samples."""
        values = channel.ravel()[self.index] * (1.0 if self.weight is None else self.weight)
        totals = np.bincount(self.cell, self.weight, size)
        return np.bincount(self.cell, values, size) / np.where(totals > 0, totals, np.nan)


@dataclass(frozen=True)
class Channel:
    """One channel, ready to be measured.

    Attributes
    ----------
    values
        The whole (z, y, x) stack, C-contiguous and finite.
    ceiling
        The value at which it saturates, if it does.
    missing
        A mask of what it lacks.
    """

    values: Array
    ceiling: float | None
    missing: Array | None


class Background(NamedTuple):
    """A channel's brightness in empty space, and the SD of one voxel there."""

    mean: float
    sd: float


class Surroundings:
    """The empty space round a cluster, given the whole image's (z, y, x) cells."""

    def __init__(self, anatomy: Anatomy, labels: Array) -> None:
        self._box, self._empty = _empty_surroundings(anatomy, labels)
        self._far_from_tissue = ~dilate(~self._empty, np.full(3, 2))

    def background(self, channel: Channel) -> Background:
        """Measure a channel there, where it was imaged."""
        missing = channel.missing
        empty = self._empty if missing is None else self._empty & ~missing[self._box]
        # Clear of any tissue's blur, if there is room.
        clear = empty & self._far_from_tissue
        around = channel.values[self._box][clear if clear.any() else empty].astype(float)
        # A median would read low where photons are few; a plain mean, high where there is debris.
        around = around[around <= np.percentile(around, 98)] if around.size else np.full(1, np.nan)
        return Background(around.mean(), around.std())


class IntensitySampler:
    """The voxels at which a cluster's intensities are read, found once for all channels.

    Parameters
    ----------
    anatomy
        The cluster.
    sides
        Its faces by side. Territories have none, and so no interior either.
    labels, nuclei
        The whole image's (z, y, x) cells and, if there are any, nuclei.
    """

    def __init__(
        self, anatomy: Anatomy, sides: Mapping[str, Faces], labels: Array, nuclei: Array | None
    ) -> None:
        cluster = anatomy.cluster
        self._size = len(anatomy.kind)
        self._samples = {
            name: _samples_on_faces(anatomy, faces, labels.shape) for name, faces in sides.items()
        }
        runs = anatomy.runs[anatomy.runs.label <= cluster.count]
        cell, in_crop = runs.voxels(cluster.cells.shape)
        _, in_image = replace(runs, start=runs.start + cluster.corner).voxels(labels.shape)
        self._samples["mean"] = _Samples(in_image, cell)
        parts = {"interior": _interior(anatomy).take(in_crop)} if sides else {}
        if nuclei is not None:
            is_nuclear = nuclei.take(in_image) > 0
            # A neighbour's nucleus counts too, whichever block measures that neighbour.
            near = padded_crop(nuclei, cluster.corner, cluster.corner + cluster.cells.shape) > 0
            near = dilate(near, voxel_steps(NUCLEUS_MARGIN_UM, anatomy.voxel_size))
            has_nucleus = np.bincount(cell[is_nuclear], minlength=self._size) > 0
            parts |= {"nuclear": is_nuclear, "cytoplasmic": has_nucleus[cell] & ~near.take(in_crop)}
        for name, chosen in parts.items():
            self._samples[name] = _Samples(in_image[chosen], cell[chosen])

    def cells_in(self, missing: Array | None) -> Array:
        """List the cells that reach into missing data."""
        whole = self._samples["mean"]
        if missing is None:
            return np.zeros(0, int)
        return np.unique(whole.cell[missing.take(whole.index)])

    def read(self, channel: Channel, background: Background) -> dict[str, Array]:
        """Measure one channel. Its features are declared in `core.columns.cell_features`.

        Returns
        -------
        dict
            A value for each region, by the column's name less its `chN_`.
        """
        noise_floor = NOISE_OF_A_FACE * background.sd
        values = {
            f"{name}_intensity": samples.means(channel.values, self._size) - background.mean
            for name, samples in self._samples.items()
        }
        if "apical" in self._samples:
            apical, basal = (values[f"{side}_intensity"].clip(0) for side in ("apical", "basal"))
            values["apical_basal_ratio"] = _ratio(apical, basal, noise_floor)
            is_clear = np.maximum(apical, basal) > noise_floor
            values["polarity"] = (apical - basal) / np.where(is_clear, apical + basal, np.nan)
        if "nuclear" in self._samples:
            values["nuclear_cytoplasmic_ratio"] = _ratio(
                values["nuclear_intensity"], values["cytoplasmic_intensity"], noise_floor
            )
        whole = self._samples["mean"]
        saturated = np.zeros(self._size)
        if channel.ceiling:
            saturated[whole.cell[channel.values.ravel()[whole.index] == channel.ceiling]] = 1
        return values | {
            "background": np.full(self._size, background.mean),
            "background_sd": np.full(self._size, background.sd),
            "saturated": saturated,
        }


def saturation_level(channel: Array) -> float | None:
    """Find the value at which the detector saturated.

    Parameters
    ----------
    channel
        A stack, or any array of at least two axes.

    Returns
    -------
    float or None
        Its largest value, if that fills a usual number of bits or if the histogram has a spike
        there. Otherwise None.
    """
    top = float(channel.max())
    if top + 1 in [2**bits for bits in _DETECTOR_BITS]:
        return top
    levels = np.unique(channel.ravel()[:: channel.size // _MOST_SAMPLED + 1]).astype(float)
    # In a mask, every value is a spike.
    if len(levels) < _FEWEST_GREY_LEVELS:
        return None
    # Noise thins out towards the brightest value. With few levels, the next one shows that.
    near = top - max(_NEAR_THE_TOP * (top - levels[0]), np.diff(levels).min())
    near_top = np.concatenate([plane[plane >= near] for plane in channel if plane.max() >= near])
    at_top = np.count_nonzero(near_top == top)
    return top if at_top >= _FEWEST_SATURATED_VOXELS and at_top > len(near_top) / 2 else None


def _ratio(above: Array, below: Array, noise_floor: float) -> Array:
    return np.asarray(above.clip(0) / np.where(below > noise_floor, below, np.nan))


def _interior(anatomy: Anatomy) -> Array:
    """Mask what lies deeper than `INTERIOR_DEPTH_UM` under any face, in the cluster's crop."""
    rim = np.zeros(anatomy.cluster.cells.shape, bool)
    rim[*anatomy.faces.voxel.T] = True
    return ~dilate(rim, np.maximum(voxel_steps(INTERIOR_DEPTH_UM, anatomy.voxel_size) - 1, 0))


def _samples_on_faces(anatomy: Anatomy, faces: Faces, shape: tuple[int, ...]) -> _Samples:
    """Sample each cell's voxels down to a fixed depth under its faces, weighted by area."""
    cluster = anatomy.cluster
    depths = voxel_steps(FACE_DEPTH_UM, anatomy.voxel_size)[faces.axis]
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    in_image = faces.voxel @ strides + cluster.corner @ strides
    layers = [(in_image, faces.cell, faces.area / depths)]
    for depth in range(1, depths.max(initial=0)):
        face = np.flatnonzero(depths > depth)
        axis = faces.axis[face]
        step = depth * faces.outward[face]
        voxel = faces.voxel[face]
        along = np.arange(len(face)), axis
        voxel[along] = (voxel[along] - step).clip(0, np.take(cluster.cells.shape, axis) - 1)
        own = cluster.cells[*voxel.T] == faces.cell[face]
        index = in_image[face] - step * strides[axis]
        face = face[own]
        layers.append((index[own], faces.cell[face], faces.area[face] / depths[face]))
    return _Samples(*map(np.concatenate, zip(*layers, strict=True)))


def _empty_surroundings(anatomy: Anatomy, labels: Array) -> tuple[tuple[slice, ...], Array]:
    """Return a strided box round a cluster, and a mask of the empty space in it."""
    corner = anatomy.cluster.corner
    margin = voxel_steps(_BACKGROUND_TO_UM, anatomy.voxel_size)
    # Every second or third voxel is plenty for a trimmed mean.
    stride = voxel_steps(_BACKGROUND_FROM_UM / 2, anatomy.voxel_size)
    box = tuple(
        map(slice, np.maximum(corner - margin, 0), corner + anatomy.regions.shape + margin, stride)
    )
    taken = labels[box] > 0
    in_crop = [
        (np.arange(size)[side] - start).clip(0, extent - 1)
        for size, side, start, extent in zip(
            labels.shape, box, corner, anatomy.regions.shape, strict=True
        )
    ]
    taken |= np.isin(anatomy.kind, (RegionKind.LUMEN, RegionKind.HOLE))[
        anatomy.regions[np.ix_(*in_crop)]
    ]
    if anatomy.sheet:
        taken |= anatomy.sheet.on_basal_side(np.arange(len(labels))[box[0]], *in_crop[1:])
    return box, ~taken
