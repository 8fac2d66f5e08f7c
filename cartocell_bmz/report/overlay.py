"""Labels over the image, in all three planes."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.color import hsv2rgb

from cartocell_bmz.grid import Array, VoxelSize

_PANEL_PIXELS = 320
_GAP = 8
_PLANES = ("x-y", "x-z", "y-z")
_LUMEN_COLOUR = (0.25, 0.45, 1.0)
_GOLDEN_RATIO = 0.618034


def draw_overlay(
    channels: Array, cells: Array, lumens: Array, voxel_size: VoxelSize
) -> Image.Image:
    """Draw sections through the tissue's centre, to scale: the image above, with labels below.

    `channels` is (channel, z, y, x). The lumen is blue.
    """
    extent = np.multiply(cells.shape, voxel_size)
    pixels_per_um = _PANEL_PIXELS / extent.max()
    sizes = np.maximum((extent * pixels_per_um).round().astype(int), 1)
    centre = _centre(lumens == 1 if lumens.any() else cells > 0)
    brightness = _brightness(channels, centre)
    row_height = max(sizes[0], sizes[1], 60) + _GAP
    columns = np.cumsum([0, *(max(sizes[axis], 60) + _GAP for axis in (2, 2, 1))])
    sheet = Image.new("RGB", (columns[-1] - _GAP, 2 * row_height - _GAP), (40, 40, 40))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for axis, plane in enumerate(_PLANES):
        height, width = np.delete(sizes, axis).tolist()
        grey = _resized(brightness[axis], width, height, Image.Resampling.BILINEAR)
        ids = np.where(
            lumens.take(centre[axis], axis) > 0, -1, cells.take(centre[axis], axis).astype(int)
        )
        ids = _resized(ids, width, height, Image.Resampling.NEAREST).astype(int)
        for row, colours in enumerate((np.dstack([grey] * 3), _tinted(grey, ids))):
            panel = Image.fromarray((colours * 255).round().astype(np.uint8))
            sheet.paste(panel, (columns[axis], row * row_height))
        pen.text((columns[axis] + 4, 2), plane, "white", font, stroke_width=1, stroke_fill="black")
    _scale_bar(pen, font, pixels_per_um, row_height - _GAP)
    return sheet


def _centre(mask: Array) -> list[int]:
    profiles = [mask.sum(axis=others) + 1e-9 for others in ((1, 2), (0, 2), (0, 1))]
    return [round(np.average(np.arange(len(p)), weights=p)) for p in profiles]


def _brightness(channels: Array, centre: list[int]) -> list[Array]:
    """Give the three sections in 0-1, with one contrast for all so that fading shows."""
    sections = [channels.take(centre[axis], axis + 1).astype(np.float32) for axis in range(3)]
    pooled = np.concatenate([section.reshape(len(channels), -1) for section in sections], axis=1)
    low, high = np.percentile(pooled, [1, 99.7], axis=1)[..., None, None]
    span = np.where(high > low, high - low, 1)
    return [((section - low) / span).clip(0, 1).mean(axis=0) ** 0.7 for section in sections]


def _resized(plane: Array, width: int, height: int, method: Image.Resampling) -> Array:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), method))


def _tinted(grey: Array, ids: Array) -> Array:
    colours = hsv2rgb(
        np.dstack([ids * _GOLDEN_RATIO % 1, np.full(ids.shape, 0.8), np.ones(ids.shape)])
    )
    colours[ids < 0] = _LUMEN_COLOUR
    padded = np.pad(ids, 1, mode="edge")
    sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    on_edge = np.any([side != ids for side in sides], axis=0)
    opacity = np.select([ids == 0, on_edge & (ids > 0)], [0, 0.9], 0.25)[..., None]
    return np.asarray(grey[..., None] * (1 - opacity) + colours * opacity)


def _scale_bar(
    pen: ImageDraw.ImageDraw,
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
    pixels_per_um: float,
    bottom: int,
) -> None:
    longest = _PANEL_PIXELS / 4 / pixels_per_um
    decade = 10 ** np.floor(np.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * 1.001)
    pen.rectangle((6, bottom - 9, 6 + length * pixels_per_um, bottom - 6), "white")
    # Pillow's own font has no µ.
    pen.text((6, bottom - 27), f"{length:g} um", "white", font, stroke_width=1, stroke_fill="black")
