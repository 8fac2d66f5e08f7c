"""Labels over the image, in all three planes."""

import json
from colorsys import hsv_to_rgb
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, UnidentifiedImageError

from cartocell_bmz.core.grid import Array, VoxelSize
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.report.pictures.encoding import png_bytes, with_text

_PANEL_PIXELS = 320
_GAP = 8
_PLANES = ("x-y", "x-z, top up", "y-z, top up")
_CAPTION_PIXELS = 20
_LAYOUT = "cartocell-bmz side views"
"""Names the text in an overlay's file that says where its side views lie, and which way up."""
_NARROWEST_PANEL = 120
_LUMEN_COLOUR = (0.25, 0.45, 1.0)
_GOLDEN_RATIO = 0.618034
_HUES = 233
# From violet through red to cyan, which leaves blue to the lumens.
_CELL_HUES = (0.76 + 0.74 * (np.arange(_HUES) * _GOLDEN_RATIO % 1)) % 1
_PALETTE = np.array([*(hsv_to_rgb(hue, 0.8, 1) for hue in _CELL_HUES), _LUMEN_COLOUR], "f4")


class OrthogonalSections:
    """Three planes through the tissue's centre, to scale. Each is named by the axis it cuts."""

    def __init__(
        self, channels: Array | None, cells: Array, lumens: Array, voxel_size: VoxelSize, side: int
    ) -> None:
        extent = np.multiply(cells.shape, voxel_size)
        self.pixels_per_um = side / extent.max()
        self.sizes = np.maximum((extent * self.pixels_per_um).round().astype(int), 1)
        self._cells = cells
        self._lumens = lumens
        self._centroid = _centroid(cells > 0)
        blank = np.broadcast_to(0, (1, *cells.shape))
        self._sections = _normalised_sections(
            blank if channels is None else channels, self._centroid
        )

    def plain(self, axis: int) -> Image.Image:
        """Draw the image alone."""
        return _to_image(self._grey(axis))

    def labelled(self, axis: int) -> Image.Image:
        """Draw cells over the image, and lumens in blue."""
        cells, lumens = (_plane(v, self._centroid, axis) for v in (self._cells, self._lumens))
        ids = self._resized(
            np.where(lumens > 0, -1, cells.astype(int)), axis, Image.Resampling.NEAREST
        )
        return _to_image(_with_label_colours(self._grey(axis), ids.astype(np.int32)))

    def _grey(self, axis: int) -> Array:
        return self._resized(self._sections[axis], axis, Image.Resampling.BILINEAR)

    def _resized(self, plane: Array, axis: int, method: Image.Resampling) -> Array:
        height, width = np.delete(self.sizes, axis).tolist()
        return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), method))


def draw_overlay(
    channels: Array | None, cells: Array, lumens: Array, voxel_size: VoxelSize
) -> bytes:
    """Draw three orthogonal sections of an image, and below them the same with labels.

    The last slice is at the top, until `turn_overlay` is told otherwise.

    Parameters
    ----------
    channels
        (channel, z, y, x) intensities, or None to draw on black.
    cells, lumens
        (z, y, x) labels.
    voxel_size
        (z, y, x) in µm.

    Returns
    -------
    bytes
        A PNG, with a scale bar.
    """
    sections = OrthogonalSections(channels, cells, lumens, voxel_size, _PANEL_PIXELS)
    depth, height, width = (np.maximum(sections.sizes, _NARROWEST_PANEL) + _GAP).tolist()
    row_height = max(depth, height)
    columns = np.cumsum([0, width, width, height]).tolist()
    sheet = Image.new(
        "RGB", (columns[-1] - _GAP, _CAPTION_PIXELS + 2 * row_height - _GAP), (40, 40, 40)
    )
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    side_views = []
    for axis, plane in enumerate(_PLANES):
        draw.text((columns[axis] + 4, 2), plane, "white", font)
        for row, panel in enumerate((sections.plain(axis), sections.labelled(axis))):
            left, top = columns[axis], _CAPTION_PIXELS + row * row_height
            sheet.paste(panel, (left, top))
            if axis:
                side_views.append((left, top, left + panel.width, top + panel.height))
    draw_scale_bar(draw, font, sections.pixels_per_um, _CAPTION_PIXELS + row_height - _GAP)
    return _turned(sheet, side_views, "last")


def turn_overlay(file: Path, top: str) -> None:
    """Bring the `first` or the `last` slice to the top of a saved overlay's side views.

    The top is an option of the report, which has no image to draw from. A file that is gone, that
    shows a field, or that `draw_overlay` did not make, is left alone.
    """
    try:
        with Image.open(file) as sheet:
            layout = json.loads(sheet.info.get(_LAYOUT, "{}"))
            if layout.get("top", top) == top:
                return
            turned = _turned(sheet.convert("RGB"), layout["boxes"], top)
    except (FileNotFoundError, UnidentifiedImageError):
        return
    write_bytes(file, turned)


def _turned(sheet: Image.Image, side_views: list[tuple[int, int, int, int]], top: str) -> bytes:
    """Turn the side views upside down, and encode the sheet with which slice is now their top."""
    for box in side_views:
        sheet.paste(sheet.crop(box).transpose(Image.Transpose.FLIP_TOP_BOTTOM), box)
    return with_text(png_bytes(sheet), _LAYOUT, json.dumps({"top": top, "boxes": side_views}))


def _to_image(colours: Array) -> Image.Image:
    return Image.fromarray((colours * 255).round().astype(np.uint8))


def _plane(volume: Array, centre: list[int], axis: int) -> Array:
    """Return the section through `centre` that cuts a spatial axis, without copying."""
    return np.asarray(np.moveaxis(volume, axis - 3, 0)[centre[axis]])


def _centroid(mask: Array) -> list[int]:
    rows = mask.sum(axis=2, dtype=np.int32)
    columns = mask.sum(axis=0, dtype=np.int32)
    profiles = [p + 1e-9 for p in (rows.sum(axis=1), rows.sum(axis=0), columns.sum(axis=0))]
    return [round(np.average(np.arange(len(p)), weights=p)) for p in profiles]


def _normalised_sections(channels: Array, centre: list[int]) -> list[Array]:
    """Give the three sections in 0-1, with one contrast for all so that fading shows."""
    sections = [_plane(channels, centre, axis).astype(np.float32) for axis in range(3)]
    pooled = np.concatenate([section.reshape(len(channels), -1) for section in sections], axis=1)
    low, high = np.percentile(pooled, [1, 99.7], axis=1)[..., None, None]
    span = np.where(high > low, high - low, 1)
    return [((section - low) / span).clip(0, 1).mean(axis=0) ** 0.7 for section in sections]


def _with_label_colours(grey: Array, ids: Array) -> Array:
    """Blend each id's colour into a grey plane, most strongly on its outline. -1 is lumen."""
    colours = _PALETTE.take(np.where(ids < 0, -1, ids % _HUES), 0)
    padded = np.pad(ids, 1, mode="edge")
    sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    on_edge = np.any([side != ids for side in sides], axis=0)
    opacity = np.select([ids == 0, on_edge & (ids > 0)], [0, 0.9], 0.25).astype("f4")
    for channel in np.moveaxis(colours, -1, 0):
        channel[...] = grey * (1 - opacity) + channel * opacity
    return colours


def draw_scale_bar(
    draw: ImageDraw.ImageDraw,
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
    pixels_per_um: float,
    bottom: int,
) -> None:
    """Draw a bar of a round length above `bottom`."""
    longest = _PANEL_PIXELS / 4 / pixels_per_um
    decade = 10 ** np.floor(np.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * 1.001)
    draw.rectangle((6, bottom - 9, 6 + length * pixels_per_um, bottom - 6), "white")
    # Pillow's own font has no µ.
    draw.text(
        (6, bottom - 27), f"{length:g} um", "white", font, stroke_width=1, stroke_fill="black"
    )
