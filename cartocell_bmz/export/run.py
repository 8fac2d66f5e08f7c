"""`export`: a results folder in, files for other programs out."""

import logging
from pathlib import Path
from typing import get_args

from cartocell_bmz.analyses.registry import open_folder
from cartocell_bmz.batch.local import SpareProcesses
from cartocell_bmz.core.errors import CartoCellError, UsageError, listed
from cartocell_bmz.export.contents import Contents
from cartocell_bmz.export.formats import ExportFormat
from cartocell_bmz.export.targets import Target, check_targets

_log = logging.getLogger(__name__)

_MESH_TARGETS_THAT_REPAY_A_PROCESS = 16


def run_export(
    results: Path,
    output: Path,
    export_format: ExportFormat,
    *,
    images: Path | None = None,
    labels_only: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Export a results folder, with its corrections and ratings.

    Nothing is exported unless all its files are at hand and none would be replaced unasked.

    Parameters
    ----------
    results
        A folder that `predict`, `measure` or `polarity` wrote.
    output
        The folder to write to. If the results make one OME-Zarr, it may be that store itself.
    export_format
        `ome-zarr` or `mesh`.
    images
        The folder that the images have moved to. The results folder keeps it.
    labels_only
        Whether to leave the microscope's stacks out of an OME-Zarr.
    overwrite
        Whether to replace files that have the export's names.

    Returns
    -------
    list of Path
        The stores or the files that were written.
    """
    if export_format not in get_args(ExportFormat):
        raise UsageError(f"--format takes ome-zarr or mesh, not '{export_format}'.")
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is a file. Give -o a folder.")
    # A store's checksum covers all that is in it, so results made from it would no longer fit.
    holder = output / "file" if export_format == "mesh" else output
    if store := next((p for p in holder.resolve().parents if p.suffix.lower() == ".zarr"), None):
        raise UsageError(f"{store} is named as an OME-Zarr. Give -o a folder outside it.")
    analysis, folder, run = open_folder(results, images)
    inputs = {Path(each.source) for image in run.images for each in (image, image.raw) if each}
    run = run.without_empty_wells()
    contents = Contents(folder, run, analysis.summarise(folder, run).tables)
    _check_label_files(contents)

    targets = _targets(contents, output, export_format, labels_only=labels_only)
    check_targets(targets, [results, *inputs], overwrite=overwrite)
    # An OME-Zarr's chunks are written by several threads already.
    most = len(targets) // _MESH_TARGETS_THAT_REPAY_A_PROCESS if export_format == "mesh" else 0
    largest = max((target.bytes_needed for target in targets), default=0)
    with SpareProcesses(most, bytes_of_work=largest) as spare:
        written = spare.share_out([target.write for target in targets])
        for number, target in enumerate(targets, start=1):
            names = listed(path.name for path in target.paths)
            _log.info("[%d/%d] %s", number, len(targets), names)
            next(written)
    return [path for target in targets for path in target.paths if path.exists()]


def _targets(
    contents: Contents, output: Path, export_format: ExportFormat, *, labels_only: bool
) -> list[Target]:
    # Each format loads only its own libraries.
    if export_format == "mesh":
        from cartocell_bmz.export.meshes import mesh_targets

        return list(mesh_targets(contents, output))
    from cartocell_bmz.export.stores import raw_stacks, store_targets

    return store_targets(contents, output, {} if labels_only else raw_stacks(contents.series))


def _check_label_files(contents: Contents) -> None:
    frames = [frame for series in contents.series for frame in series.frames]
    files = [contents.label_file(frame, group) for frame in frames for group in frame.groups]
    if gone := [file for file in files if not file.exists()]:
        raise CartoCellError(
            f"The results lack {listed(gone, 3)}. Run the analysis again into the same folder."
        )
