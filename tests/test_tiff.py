from itertools import permutations

import numpy as np
import pytest
import tifffile

import cartocell_bmz as cc
from cartocell_bmz.batch.worklist import find_sources
from cartocell_bmz.image import voxel_size_of
from cartocell_bmz.io.images import list_sources

VOXELS = np.random.default_rng(0).integers(0, 200, (2, 6, 9, 11)).astype(np.uint16)
SIZES = {"PhysicalSizeZ": 0.7, "PhysicalSizeY": 0.3, "PhysicalSizeX": 0.2}


def in_order(axes):
    return VOXELS.transpose(["CZYX".index(axis) for axis in axes])


def write_imagej(path, unit="um", per_um=1.0, **extra):
    metadata = {"axes": "ZCYX", "unit": unit, "spacing": 0.7 * per_um} | extra
    resolution = (1 / (0.2 * per_um), 1 / (0.3 * per_um))
    tifffile.imwrite(path, in_order("ZCYX"), imagej=True, resolution=resolution, metadata=metadata)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("axes", ["CZYX", "ZCYX"])
def test_ome_axes_sizes_and_names(tmp_path, axes, compression):
    path = tmp_path / "a.ome.tif"
    metadata = {"axes": axes, "Channel": {"Name": ["DAPI", "Actin"]}} | SIZES
    tifffile.imwrite(path, in_order(axes), metadata=metadata, compression=compression)
    image = cc.read_image(path, channels=["actin"])
    np.testing.assert_array_equal(image, VOXELS[1:])
    assert voxel_size_of(image) == (0.7, 0.3, 0.2)


@pytest.mark.parametrize(
    ("unit", "per_um"), [("um", 1), ("micron", 1), ("\\u00B5m", 1), ("nm", 1000), ("mm", 0.001)]
)
def test_imagej_units(tmp_path, unit, per_um):
    write_imagej(tmp_path / "a.TIF", unit, per_um)
    image = cc.read_image(tmp_path / "a.TIF", channels=[1, 2])
    np.testing.assert_array_equal(image, VOXELS)
    assert voxel_size_of(image) == pytest.approx((0.7, 0.3, 0.2))


@pytest.mark.parametrize("unit", ["pixel", "inch"])
def test_a_unit_that_is_no_calibration_is_not_guessed_at(tmp_path, unit):
    write_imagej(tmp_path / "a.tif", unit)
    with pytest.raises(cc.CartoCellError, match=r"a\.tif.*z, y, x.*--voxel-size"):
        cc.read_image(tmp_path / "a.tif", channels=[1])


def test_a_given_voxel_size_only_fills_in(tmp_path):
    write_imagej(tmp_path / "a.tif", spacing=0)
    with pytest.raises(cc.CartoCellError, match=r"along z\. Give --voxel-size"):
        cc.read_image(tmp_path / "a.tif", channels=[1])
    image = cc.read_image(tmp_path / "a.tif", channels=[1], voxel_size=(2, 5, 5))
    assert voxel_size_of(image) == pytest.approx((2, 0.3, 0.2))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("axes", ["".join(order) for order in permutations("CZYX")])
def test_any_order_can_be_named(tmp_path, axes, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, in_order(axes), photometric="minisblack", compression=compression)
    with pytest.raises(cc.CartoCellError, match="--axes"):
        cc.read_image(path, channels=[2], voxel_size=(1, 1, 1))
    image = cc.read_image(path, channels=[2], voxel_size=(1, 1, 1), axes=axes.lower())
    np.testing.assert_array_equal(image[0], VOXELS[1])


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "u4", "f4", "f8"])
def test_plain_pages_are_planes_at_any_depth(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS[0].astype(dtype), metadata=None)
    image = cc.read_image(tmp_path / "a.tif", voxel_size=(1, 1, 1))
    np.testing.assert_array_equal(image[0], VOXELS[0])


def test_planes_saved_as_channels_need_axes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS[0], imagej=True)
    with pytest.raises(cc.CartoCellError, match="--axes ZYX"):
        cc.read_image(tmp_path / "a.tif", voxel_size=(1, 1, 1))


def test_a_stack_written_plane_by_plane(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for plane in VOXELS[0]:
            writer.write(plane)
    np.testing.assert_array_equal(
        cc.read_image(tmp_path / "a.tif", voxel_size=(1, 1, 1)), VOXELS[:1]
    )


def test_a_colour_snapshot_is_no_stack_whatever_the_axes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((40, 50, 3), np.uint8))
    with pytest.raises(cc.CartoCellError, match="not a 3D stack"):
        cc.read_image(tmp_path / "a.tif", voxel_size=(1, 1, 1), axes="ZYX")


def test_wrongly_stated_axes_give_way_only_when_forced(tmp_path, caplog):
    write_imagej(tmp_path / "a.tif", axes="TZYX")
    assert len(list_sources(tmp_path / "a.tif", "ZCYX")) == 6 and "--force-axes" in caplog.text
    (source,) = list_sources(tmp_path / "a.tif", "ZCYX", force_axes=True)
    np.testing.assert_array_equal(source.read_channel(1), VOXELS[1])


def test_an_ome_set_of_files_is_one_image(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="6"><UUID '
        f'FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    pixels = (
        'DimensionOrder="XYZCT" Type="uint16" SizeX="11" SizeY="9" SizeZ="6" SizeC="2" SizeT="1"'
    )
    for c in range(2):
        xml = f'<OME UUID="urn:uuid:{c}"><Image><Pixels {pixels}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"c{c}.ome.tif", VOXELS[c], description=xml, metadata=None)
    (source,) = find_sources([tmp_path], cc.Settings())
    np.testing.assert_array_equal([source.read_channel(c) for c in range(2)], VOXELS)


def test_an_ome_set_with_a_file_per_position_gives_each_once(tmp_path):
    pixels = (
        'DimensionOrder="XYZCT" Type="uint16" SizeX="11" SizeY="9" SizeZ="6" SizeC="1" SizeT="1"'
    )
    images = "".join(
        f'<Image><Pixels {pixels}><TiffData IFD="0" PlaneCount="6">'
        f'<UUID FileName="p{p}.ome.tif">urn:uuid:{p}</UUID></TiffData></Pixels></Image>'
        for p in range(2)
    )
    for p in range(2):
        xml = f'<OME UUID="urn:uuid:{p}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"p{p}.ome.tif", VOXELS[p], description=xml, metadata=None)
    for given, names in ((tmp_path, ["p0", "p1"]), (tmp_path / "p1.ome.tif", ["p1", "p1"])):
        sources = find_sources([given], cc.Settings())
        assert [source.path.name[:2] for source in sources] == names
        np.testing.assert_array_equal([source.read_channel(0) for source in sources], VOXELS)


def test_colours_are_channels(tmp_path):
    colours = np.stack([VOXELS[0], VOXELS[1], VOXELS[0]], axis=-1).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", colours, imagej=True, metadata={"axes": "ZYXS"})
    image = cc.read_image(tmp_path / "a.tif", channels=[2], voxel_size=(1, 1, 1))
    np.testing.assert_array_equal(image[0], VOXELS[1])


@pytest.mark.parametrize("channels", [[], [0], [3], ["GFP"]])
def test_the_channel_is_never_guessed(tmp_path, channels):
    write_imagej(tmp_path / "a.tif")
    with pytest.raises(cc.CartoCellError, match=r"\(1, 2\).*--channel"):
        cc.read_image(tmp_path / "a.tif", channels=channels)


def test_every_series_and_time_point_is_a_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(VOXELS, metadata={"axes": "TZYX"} | SIZES)
        writer.write(VOXELS[0] + 1, metadata={"axes": "ZYX"} | SIZES | {"PhysicalSizeZ": 3})
    sources = list_sources(tmp_path / "a.ome.tif")
    assert [source.part for source in sources] == ["s01_t001", "s01_t002", "s02"]
    assert [source.voxel_size()[0] for source in sources] == [0.7, 0.7, 3]
    np.testing.assert_array_equal([s.read_channel(0) for s in sources], [*VOXELS, VOXELS[0] + 1])


@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_a_file_cut_short_is_never_read_as_a_thinner_stack(tmp_path, kind, compression, kept):
    path, stack = tmp_path / "a.tif", np.random.default_rng(0).integers(0, 255, (20, 64, 64), "u1")
    tifffile.imwrite(path, stack, metadata={"axes": "ZYX"}, compression=compression, **kind)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(cc.CartoCellError, match=r"a\.tif.*damaged"):
        cc.read_image(path, voxel_size=(1, 1, 1))


def test_ids_past_16_bits_do_not_wrap(tmp_path):
    ids = cc.as_image(np.arange(65530, 65554, dtype=np.uint32).reshape(2, 3, 4), (0.7, 0.3, 0.2))
    cc.write_labels(tmp_path / "a.tif", ids)
    again = cc.read_labels(tmp_path / "a.tif")
    np.testing.assert_array_equal(again, ids)
    assert voxel_size_of(again) == (0.7, 0.3, 0.2)


def test_probabilities_are_not_labels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS[0] / 200)
    with pytest.raises(cc.CartoCellError, match="fractions"):
        cc.read_labels(tmp_path / "a.tif", voxel_size=(1, 1, 1))


@pytest.mark.parametrize(
    ("name", "shape", "channels", "voxel_size"),
    [
        ("multi-channel-z-series.ome.tif", (5, 167, 439), 3, (None, None, None)),
        ("xyzc_16bit__dna_conf_wf.tif", (45, 130, 133), 2, (0.499413, 0.511878, 0.511878)),
        ("xyz_8bit__mitotic_plate_calibrated.tiff", (6, 263, 263), 1, (3, 0.0851964, 0.0851964)),
    ],
)
def test_files_that_fiji_and_bio_formats_wrote(real, name, shape, channels, voxel_size):
    (source,) = list_sources(real.DATA / "formats" / name)
    assert [size and float(f"{size:.6g}") for size in source.stated_voxel_size] == [*voxel_size]
    assert len(source.channel_names) == channels
    assert source.read_channel(channels - 1).shape == shape
