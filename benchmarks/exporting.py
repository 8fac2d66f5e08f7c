"""Read exports with other people's libraries.

    pip install ome-zarr ome-zarr-models vtk
    python benchmarks/exporting.py

ome-zarr-models holds each store to the specification, ome-zarr-py reads its labels and scale, and
VTK, which is ParaView's library, reads and measures the meshes.
"""

import tempfile
from pathlib import Path

import made_up_plates
import numpy as np
import real_data
import zarr

import cartocell_bmz as cc
from cartocell_bmz.io.tiff_writer import write_stack

FIRST_SEED = 50_000
VOXEL_SIZE = (0.7, 0.62, 0.62)


def measured(folder, stacks):
    """Give the results of some images with their labels."""
    for number, (image, cells) in enumerate(stacks):
        write_stack(folder / "raw" / f"{number}.tif", image)
        cc.write_labels(folder / "raw" / f"{number}_labels.tif", cells)
    cc.measure_files(folder / "raw", folder / "results")
    return folder / "results"


def simulated(count, every=1):
    """Yield cysts with their true labels, in every so many slices."""
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        sample = cc.simulate_cyst(seed)
        size = (VOXEL_SIZE[0] * every, *VOXEL_SIZE[1:])
        yield [cc.as_image(each.data[::every], size) for each in (sample.image, sample.cells)]


def real_cyst(folder):
    """Give the results of the real MDCK cyst."""
    cc.predict(
        real_data.CYST, folder / "results", cc.Settings(voxel_size=real_data.CYST_VOXEL_SIZE)
    )
    return folder / "results"


def plate(folder):
    """Give the results of two wells, each with a movie of two frames."""
    image = cc.simulate_cyst(FIRST_SEED, voxel_size=made_up_plates.VOXEL_SIZE).image.data
    places = [(well, 1, frame) for well in ("B02", "C03") for frame in (1, 2)]
    fields = {place: (image[None] + k).astype(np.uint16) for k, place in enumerate(places)}
    made_up_plates.harmony(folder / "screen", fields)
    cc.predict(folder / "screen", folder / "results")
    return folder / "results"


def check_stores(results, output):
    """Count the images whose voxels, labels and scale ome-zarr-py finds unchanged."""
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader
    from ome_zarr_models import open_ome_zarr

    stores = cc.export_results(results, output, "ome-zarr")
    for store in stores:
        open_ome_zarr(zarr.open_group(store, mode="r"), version="0.5")
    opened = cc.open_results(results)
    images = opened.table("images").set_index("image")
    same = 0
    for image in opened:
        row = images.loc[image.name]
        path = output / f"{image.name}.ome.zarr"
        if "well" in row:
            path = stores[0] / row["well"][0] / row["well"][1:] / str(row["field"] - 1)
        frame = row["time_point"] - 1 if "time_point" in row else ...
        nodes = {Path(node.zarr.path).name: node for node in Reader(parse_url(path))()}
        checks = [np.array_equal(nodes[path.name].data[0][frame].compute(), image.read_image())]
        for name, ours in (("cells", image.labels.data), ("lumens", image.lumens.data)):
            node = nodes[name]
            ids = np.asarray(node.data[0][frame])
            rows = node.metadata.get("properties", {})
            own_ids = [
                0,
                *(rows[k][name[:-1]] if k in rows else -1 for k in range(1, ids.max() + 1)),
            ]
            scale = node.metadata["coordinateTransformations"][0][0]["scale"][-3:]
            checks += [np.array_equal(np.take(own_ids, ids), ours)]
            checks += [np.allclose(scale, image.voxel_size)]
        same += all(checks)
    return f"{same} of {len(images)}"


def check_meshes(results, output):
    """Count the closed cells, and give the largest errors of volume and centroid."""
    import vtk
    from vtk.util.numpy_support import vtk_to_numpy

    def run(algorithm, data):
        algorithm.SetInputData(data)
        algorithm.Update()
        return algorithm

    cc.export_results(results, output, "mesh")
    closed, volume_errors, shifts = [], [], []
    for image in cc.open_results(results):
        reader = vtk.vtkXMLUnstructuredGridReader(file_name=output / f"{image.name}_cells.vtu")
        reader.UpdateInformation()
        reader.GetCellDataArraySelection().DisableAllArrays()
        reader.SetCellArrayStatus("cell", 1)
        reader.Update()
        for row in image.table.itertuples():
            chosen = vtk.vtkThreshold(lower_threshold=row.cell, upper_threshold=row.cell)
            chosen.SetInputArrayToProcess(
                0, 0, 0, vtk.vtkDataObject.FIELD_ASSOCIATION_CELLS, "cell"
            )
            surface = run(vtk.vtkGeometryFilter(), run(chosen, reader.GetOutput()).GetOutput())
            welded = run(vtk.vtkCleanPolyData(), surface.GetOutput()).GetOutput()
            faults = run(vtk.vtkFeatureEdges(feature_edges=False), welded).GetOutput()
            closed.append(welded.GetNumberOfPolys() > 0 and faults.GetNumberOfLines() == 0)
            volume = run(vtk.vtkMassProperties(), welded).GetVolume()
            volume_errors.append(abs(volume / row.labelled_volume_um3 - 1))
            points = vtk_to_numpy(welded.GetPoints().GetData()).astype(float)
            corners = points[vtk_to_numpy(welded.GetPolys().GetConnectivityArray()).reshape(-1, 3)]
            centroid = np.average(corners.sum(axis=1) / 4, axis=0, weights=np.linalg.det(corners))
            wanted = row.centroid_x_um, row.centroid_y_um, row.centroid_z_um
            shifts.append(np.linalg.norm(centroid - wanted))
    return f"{sum(closed)} of {len(closed)} | {max(volume_errors):.4%} | {max(shifts):.2f} µm"


def check(folder):
    """Print what the other libraries find."""
    sets = {
        "Simulated cysts": lambda path: measured(path, simulated(3)),
        "The same, z step 2.8 µm": lambda path: measured(path, simulated(3, every=4)),
        "Simulated plate of movies": plate,
        "Real cyst": real_cyst,
        "Real organoid, z step 2 µm": lambda p: measured(p, real_data.labelled_stacks("organoid")),
    }
    print("| Data | Same in ome-zarr-py | Closed in VTK | Volume error | Centroid error |")
    for number, (name, make) in enumerate(sets.items()):
        own = folder / str(number)
        results = make(own)
        stores, meshes = check_stores(results, own / "zarr"), check_meshes(results, own / "mesh")
        print(f"| {name} | {stores} | {meshes} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(temporary))
