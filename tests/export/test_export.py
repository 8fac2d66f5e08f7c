import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import made_up_plates
import meshio
import numpy as np
import pandas as pd
import pytest
import tifffile
import trimesh
import zarr
from made_up_experiments import write
from made_up_labels import octants

import cartocell_bmz as cc
from cartocell_bmz.batch import launch
from cartocell_bmz.export import run
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.io.images import list_sources
from cartocell_bmz.io.labels import encode_stack

STUDY = Path(__file__).parents[1] / "stored" / "study-0.1.0"
VOXEL_SIZE = (0.7, 0.62, 0.62)

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def study(tmp_path):
    """Folders of release 0.1.0, with corrections, whose images have moved."""
    return shutil.copytree(STUDY, tmp_path / "study")


def ome(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    stored = json.loads((path / "zarr.json").read_bytes(), parse_constant=refuse)
    assert stored["attributes"]["ome"]["version"] == "0.5"
    return stored["attributes"]["ome"]


def grid_of(path, level=0):
    """Give an image's voxels, and each axis's step and unit."""
    (pyramid,) = ome(path)["multiscales"]
    dataset = pyramid["datasets"][level]
    steps = zip(pyramid["axes"], dataset["coordinateTransformations"][0]["scale"], strict=True)
    scale = {axis["name"]: (step, axis.get("unit")) for axis, step in steps}
    return zarr.open_array(path / dataset["path"], mode="r")[...], scale


def properties_of(path):
    return pd.DataFrame(ome(path)["image-label"]["properties"]).set_index("label-value")


def objects_in(path):
    """Give each object of a glTF file with its custom properties, on Blender's axes."""
    scene = trimesh.load(path)
    content = path.read_bytes()
    nodes = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])["nodes"]
    scene.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    meshes = {mesh.metadata["node"]: mesh for mesh in scene.dump()}
    return [(meshes[node["name"]], node["extras"]) for node in nodes if "mesh" in node]


def stained(cells):
    return (100 + 20 * cells + np.random.default_rng(0).integers(0, 9, cells.shape)).astype("u2")


def test_a_store_has_the_image_the_corrected_labels_and_their_rows(study, cli):
    folder, out = study / "predicted", study / "out"
    moved = cli("export", folder, "--format", "ome-zarr", "-o", out)
    assert moved.code == 2 and "--images FOLDER" in moved.text and not out.exists()
    done = cli("export", folder, "--format", "ome-zarr", "-o", out, "--images", study / "raw")
    assert done.code == 0 and "left out: broken" in done.text

    store = out / "edited.ome.zarr"
    voxels, scale = grid_of(store)
    assert (voxels[0] == tifffile.imread(study / "raw" / "edited.tif")).all()
    assert ome(store / "labels")["labels"] == ["cells", "lumens"]
    cells, cell_scale = grid_of(store / "labels" / "cells")
    assert (cells == tifffile.imread(folder / "corrected" / "labels" / "edited.tif")).all()
    assert (cells != tifffile.imread(folder / "labels" / "edited.tif")).any()
    steps = pd.read_csv(folder / "images.csv", index_col="image").loc["edited"]
    for axis, factor in zip("zyx", (steps["z_correction"], 1, 1), strict=True):
        step = pytest.approx(steps[f"voxel_{axis}_um"] * factor)
        assert scale[axis] == cell_scale[axis] == (step, "micrometer")
    rows = pd.read_csv(folder / "cells.csv").query("image == 'edited'").set_index("cell")
    properties = properties_of(store / "labels" / "cells")
    assert list(properties.index) == list(rows.index) == list(np.unique(cells)[1:])
    assert list(properties["volume_um3"]) == pytest.approx(list(rows["volume_um3"]), nan_ok=True)

    cc.measure_files(store, study / "again")
    again = pd.read_csv(study / "again" / "cells.csv")
    for name in ("volume_um3", "ch1_mean_intensity"):
        assert list(again[name]) == pytest.approx(list(rows[name]), nan_ok=True)


def test_labels_go_without_their_images_if_asked_or_if_those_have_changed(study):
    folder, raw = study / "predicted", study / "raw"
    cc.export_results(folder, study / "first", "mesh", images=raw)
    shutil.copy(raw / "accepted.tif", raw / "dark_walls.tif")
    with pytest.raises(cc.CartoCellError, match=r"dark_walls.tif has changed.*`labels_only=True`"):
        cc.export_results(folder, study / "out", "ome-zarr")
    cc.export_results(folder, study / "out", "ome-zarr", labels_only=True)
    store = study / "out" / "dark_walls.ome.zarr"
    assert not grid_of(store)[0].any()
    cc.measure_files(store, study / "again")
    volumes = list(properties_of(store / "labels" / "cells")["labelled_volume_um3"])
    assert list(pd.read_csv(study / "again" / "cells.csv")["labelled_volume_um3"]) == volumes


def test_spheroids_have_their_rated_groups_and_no_meshes(study, cli):
    folder, out = study / "classified", study / "out"
    cc.export_results(folder, out, "ome-zarr", images=study / "spheroids")
    store = out / "spheroid_0000.ome.zarr"
    outlines, _ = grid_of(store / "labels" / "spheroids")
    assert outlines.shape == grid_of(store)[0].shape[1:]
    assert (outlines == tifffile.imread(folder / "labels" / "spheroid_0000.tif")).all()
    row = properties_of(store / "labels" / "spheroids").loc[1]
    assert (row["group"], row["model_group"]) == ("inverse", "regular")
    refused = cli("export", folder, "--format", "mesh", "-o", out)
    assert refused.code == 2 and "--format ome-zarr" in refused.text


@pytest.fixture(scope="module")
def with_nuclei(tmp_path_factory, sample, nuclei):
    """The results of one simulated cyst, whose z step is corrected."""
    folder = tmp_path_factory.mktemp("nuclei")
    stack = np.stack([sample.image, nuclei], axis=1).astype(np.float32)
    (folder / "cyst.tif").write_bytes(encode_stack(stack, VOXEL_SIZE, "ZCYX"))
    cc.write_labels(folder / "cyst_labels.tif", sample.cells)
    settings = cc.Settings(channel=("1",), nuclei="2", z_correction=1.2, device="cpu")
    cc.measure_files(folder, folder / "results", settings)
    return folder / "results"


@pytest.fixture(scope="module")
def meshes(with_nuclei):
    return cc.export_results(with_nuclei, with_nuclei / "meshes", "mesh")[0].parent


@pytest.mark.parametrize(
    ("group", "table", "key", "volume"),
    [
        ("cells", "cells", "cell", "volume_um3"),
        ("lumens", "lumens", "lumen", "volume_um3"),
        ("nuclei", "cells", "cell", "nucleus_volume_um3"),
    ],
)
def test_meshes_are_closed_and_agree_with_the_tables(
    with_nuclei, meshes, group, table, key, volume
):
    rows = pd.read_csv(with_nuclei / f"{table}.csv", index_col=key).dropna(subset=volume)
    grid = meshio.read(meshes / f"cyst_labels_{group}.vtu")
    objects = {row[key]: (m, row) for m, row in objects_in(meshes / f"cyst_labels_{group}.glb")}
    assert len(rows) >= 0.9 * len(objects) > 0
    for label, row in rows.iterrows():
        own = grid.cell_data[key][0] == label
        from_vtk = trimesh.Trimesh(grid.points, grid.cells_dict["triangle"][own])
        from_gltf, properties = objects[label]
        assert grid.cell_data[volume][0][own] == pytest.approx(row[volume])
        assert properties[volume] == row[volume] and properties["phenotype"] == "single-lumen"
        assert ("volume_um3" in properties) == (group != "nuclei")
        for mesh in (from_vtk, from_gltf):
            assert mesh.is_volume and mesh.volume == pytest.approx(row[volume], rel=0.05)
            if group != "nuclei":
                centroid = [row[f"centroid_{axis}_um"] for axis in "xyz"]
                assert mesh.center_mass == pytest.approx(centroid, abs=0.2)


def test_meshes_are_the_same_whichever_process_writes_them(study, monkeypatch):
    def exported(name):
        paths = cc.export_results(study / "predicted", study / name, "mesh")
        return {path.name: path.read_bytes() for path in paths}

    alone = exported("alone")
    monkeypatch.setattr(run, "_MESH_TARGETS_THAT_REPAY_A_PROCESS", 1)
    monkeypatch.setattr(launch, "fitting_workers", lambda *_: 2)
    # It must be pickled as it is, or this process would quietly do the job again.
    monkeypatch.setattr(run.SpareProcesses, "share_out", in_the_other_process)
    assert len(alone) >= 4 and exported("shared") == alone


def in_the_other_process(spare, jobs):
    return map(spare._call, jobs)


def test_predict_reads_a_store_with_the_corrected_z_step(with_nuclei, tmp_path):
    (store,) = cc.export_results(with_nuclei, tmp_path / "one.zarr", "ome-zarr")
    assert ome(store / "labels")["labels"] == ["cells", "lumens", "nuclei"]
    nuclei = tifffile.imread(with_nuclei / "nuclei" / "cyst_labels.tif")
    assert (grid_of(store / "labels" / "nuclei")[0] == nuclei).all()
    images = cc.predict(store, tmp_path / "again", cc.Settings(channel=("1",), device="cpu"))
    assert list(images["voxel_z_um"]) == pytest.approx([0.84])
    assert images["cell_count"][0] == pytest.approx(
        len(pd.read_csv(with_nuclei / "cells.csv")), rel=0.1
    )


def exported_as_measured(results, group, table, column, *, label_folder):
    """Export the image `a` both ways, check one group against its table, and list all groups."""
    cc.export_results(results, results.parent / "zarr", "ome-zarr")
    meshes = cc.export_results(results, results.parent / "mesh", "mesh")
    labels = results.parent / "zarr" / "a.ome.zarr" / "labels"
    volumes = list(pd.read_csv(results / f"{table}.csv")[column].dropna())
    assert volumes
    saved = tifffile.imread(results / label_folder / "a.tif")
    assert (grid_of(labels / group)[0] == saved).all()
    assert list(properties_of(labels / group)[column]) == pytest.approx(volumes)
    objects = objects_in(results.parent / "mesh" / f"a_{group}.glb")
    assert all(mesh.is_watertight for mesh, _ in objects)
    assert [mesh.volume for mesh, _ in objects] == pytest.approx(volumes, rel=0.01)
    return ome(labels)["labels"], [path.stem for path in meshes if path.suffix == ".glb"]


def test_whole_cysts_are_exported_with_their_lumens(tmp_path):
    radius = 4 * np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0)
    light = 30 + 300 * ((radius > 19) & (radius < 30))
    image = np.random.default_rng(0).poisson(light).astype("u2")
    write(tmp_path / "a.tif", image, "ZYX", (4, 4, 4))
    cc.predict(tmp_path / "a.tif", tmp_path / "results", cc.Settings(z_correction=1.2))
    groups = exported_as_measured(
        tmp_path / "results", "cysts", "cysts", "tissue_volume_um3", label_folder="whole_cysts"
    )
    assert groups == (["cysts", "lumens"], ["a_cysts", "a_lumens"])


def test_territories_are_never_exported_as_cells(tmp_path):
    centres = 20 + 5.5 * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)
    offsets = np.moveaxis(np.indices((40, 40, 40)), 0, -1)[..., None, :] - centres
    light = 30 + 300 * (np.linalg.norm(offsets, axis=-1).min(axis=-1) < 4)
    image = np.random.default_rng(0).poisson(light).astype("u2")
    write(tmp_path / "a.tif", image, "ZYX", (1, 1, 1))
    settings = cc.Settings(nuclei_only=True, cell_size=11.5)
    cc.predict(tmp_path / "a.tif", tmp_path / "results", settings)
    groups = exported_as_measured(
        tmp_path / "results", "nuclei", "cells", "nucleus_volume_um3", label_folder="nuclei"
    )
    assert groups == (["territories", "nuclei"], ["a_nuclei"])


def test_nothing_is_replaced_unasked_and_an_input_never(with_nuclei, tmp_path, cli):
    for kind, name in (("mesh", "cyst_labels_nuclei.glb"), ("ome-zarr", "cyst_labels.ome.zarr")):
        out = tmp_path / kind
        out.mkdir()
        for file in (name, "notes.txt"):
            (out / file).write_text("mine")
        refused = cli("export", with_nuclei, "--format", kind, "-o", out)
        assert refused.code == 2 and name in refused.text and "--overwrite" in refused.text
        assert [path.read_text() for path in out.iterdir()] == ["mine", "mine"]
        assert cli("export", with_nuclei, "--format", kind, "-o", out, "--overwrite").code == 0
        assert (out / name).stat().st_size > 4 and (out / "notes.txt").read_text() == "mine"
        assert not list(out.glob(".*"))

    store = out / name
    cc.measure_files(store, tmp_path / "again")
    with pytest.raises(cc.CartoCellError, match="which these results need"):
        cc.export_results(tmp_path / "again", store, "ome-zarr", overwrite=True)
    with pytest.raises(cc.CartoCellError, match="a folder outside it"):
        cc.export_results(tmp_path / "again", store, "mesh")


def test_a_movie_has_a_time_axis_and_ids_that_count_on(tmp_path):
    frames = np.stack([octants(radius)[0] for radius in (0, 6, 8)]).astype(np.uint16)
    metadata = {"axes": "TZYX", "spacing": 0.7, "unit": "um", "finterval": 1800}
    for name, movie in (("film", stained(frames)), ("film_labels", frames)):
        tifffile.imwrite(
            tmp_path / f"{name}.tif",
            movie,
            imagej=True,
            resolution=[1 / 0.62] * 2,
            metadata=metadata,
        )
    cc.measure_files(tmp_path, tmp_path / "results", cc.Settings(workers=1))
    (store,) = cc.export_results(tmp_path / "results", tmp_path / "out", "ome-zarr")
    voxels, scale = grid_of(store)
    assert (voxels[:, 0] == stained(frames)).all() and scale["t"] == (0.5, "hour")
    cells, _ = grid_of(store / "labels" / "cells")
    rows = properties_of(store / "labels" / "cells")
    assert list(rows.index) == list(range(1, 25)) and set(rows["track"]) == {1}
    for label, row in rows.iterrows():
        time = row["time_point"] - 1
        assert ((cells[time] == label) == (frames[time] == row["cell"])).all()
    assert [source.time_h for source in list_sources(store)] == [0, 0.5, 1]

    cc.export_results(tmp_path / "results", tmp_path / "out", "mesh")
    listed = ElementTree.parse(tmp_path / "out" / "film_labels_lumens.pvd").iter("DataSet")
    files = {float(each.get("timestep")): tmp_path / "out" / each.get("file") for each in listed}
    assert list(files) == [0, 0.5, 1] and 'NumberOfCells="0"' in files[0].read_text()
    volume = meshio.read(files[1]).cell_data["volume_um3"][0][0]
    assert volume == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.02)


def test_uneven_times_a_failed_frame_and_the_top_are_read_back(tmp_path):
    cells = octants(6)[0][::2, ::2, ::2]
    for name, ids in (("a", cells), ("b", -cells), ("c", cells[::-1])):
        path = tmp_path / "masks" / f"{name}.tif"
        write_bytes(path, encode_stack(ids.astype(np.float32), (1.4, 1.24, 1.24)))
    sheet = tmp_path / "samples.csv"
    sheet.write_text("file,condition,movie,time_h\na.tif,x,m,0\nb.tif,x,m,1\nc.tif,x,m,5\n")
    settings = cc.Settings(samples=sheet, top="first", workers=1)
    cc.measure_files(tmp_path / "masks", tmp_path / "results", settings)
    (store,) = cc.export_results(tmp_path / "results", tmp_path / "out", "ome-zarr")
    ids, scale = grid_of(store / "labels" / "cells")
    assert ids.max(axis=(1, 2, 3)).tolist() == [8, 0, 16] and scale["t"] == (1, None)
    found = [(source.time_h, source.top) for source in list_sources(store)]
    assert found == [(0, "first"), (1, "first"), (5, "first")]


def test_a_plate_stays_a_plate_and_wide_fields_get_coarser_levels(tmp_path):
    cells = np.pad(octants(6)[0][::3], [(0, 0), (0, 0), (0, 471)]).astype(np.uint16)
    places = [("B03", 1), ("B03", 3), ("C11", 1)]
    fields = {(*place, 1): stained(cells)[None] + k for k, place in enumerate(places)}
    made_up_plates.ome_zarr(tmp_path / "screen.zarr", fields)
    for source in list_sources(tmp_path / "screen.zarr"):
        labels = cc.as_image(cells, made_up_plates.VOXEL_SIZE)
        cc.write_labels(tmp_path / "masks" / f"screen_{source.part}.tif", labels)
    cc.measure_files(
        tmp_path / "masks",
        tmp_path / "results",
        cc.Settings(workers=1),
        images=tmp_path / "screen.zarr",
    )
    (store,) = cc.export_results(tmp_path / "results", tmp_path / "out", "ome-zarr")

    assert store.name == "screen.ome.zarr"
    plate = ome(store)["plate"]
    assert plate["wells"][1] == {"path": "C/11", "rowIndex": 2, "columnIndex": 10}
    assert (plate["rows"][2]["name"], plate["columns"][10]["name"]) == ("C", "11")
    assert ome(store / "B" / "03")["well"]["images"] == [{"path": "0"}, {"path": "2"}]
    for source in list_sources(store):
        assert (source.read_channel(0) == fields[source.well, source.field, 1][0]).all()
    coarser, scale = grid_of(store / "C" / "11" / "0" / "labels" / "cells", level=1)
    assert (coarser == cells[:, ::2, ::2]).all()
    assert [step for step, _ in scale.values()] == [2, 1.3, 1.3]
    again = cc.measure_files(store, tmp_path / "again", cc.Settings(workers=1))
    assert list(zip(again["well"], again["field"], strict=True)) == places
