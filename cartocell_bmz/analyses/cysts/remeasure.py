"""What `measure` takes over when the labels that it is given are those of a results folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from cartocell_bmz.analyses.cysts.measuring import CellLabels, saved_stains
from cartocell_bmz.analyses.cysts.plan import sheet_names_markers, top_of
from cartocell_bmz.analyses.cysts.record import CYST_LAYOUT, CystFolder, CystResult, CystRun
from cartocell_bmz.batch.worklist import Job
from cartocell_bmz.core.columns import cell_column, cyst_column
from cartocell_bmz.core.errors import CartoCellError, UsageError, listed
from cartocell_bmz.core.options import command_line_name
from cartocell_bmz.io.images import RESULT_FOLDERS, files_under, is_image
from cartocell_bmz.io.labels import label_source
from cartocell_bmz.io.sheets.sample_sheet import Sheet
from cartocell_bmz.io.sheets.user_table import SheetRow
from cartocell_bmz.io.source import Source
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.measure.stains import Stains
from cartocell_bmz.results.folder import ResultsFolder, results_folder_around
from cartocell_bmz.results.saved_settings import SHEET_SOURCES, without_sheet
from cartocell_bmz.settings.runs import CystImageSettings, Settings
from cartocell_bmz.stats.experiment import EXCLUDED_SHARE
from cartocell_bmz.study.images import StackLocation
from cartocell_bmz.study.sheet_rows import SETTING_COLUMNS, match_rows


@dataclass(frozen=True)
class EarlierRun:
    """A results folder among the inputs of `measure`."""

    folder: CystFolder
    run: CystRun
    means_saved_labels: bool
    """Whether it stands for its `labels/`, and not for the user's own label files in it."""

    @classmethod
    def of(cls, folder: CystFolder, run: CystRun, output: Path) -> Self:
        """Work out which labels the user means by the folder."""
        return cls(folder, run, _means_saved_labels(folder, run, output))

    @property
    def had_images(self) -> bool:
        """Whether intensities were measured in any of the microscope's stacks."""
        return any(image.microscope_stack for image in self.run.images)

    def corrected_in_place_of(self, labels: Source) -> Source:
        """Give the corrected version of one of this folder's label images, or else the same."""
        is_own = labels.path.parent.parent.resolve() == self.folder.path.resolve()
        present = self.folder.present_labels(labels.path)
        if self.means_saved_labels and is_own and present != labels.path:
            return label_source(present.absolute())
        return labels

    def design_to_keep(self, settings: Settings, *, has_images: bool) -> CystRun:
        """Give the run with the part of its sheet and report settings that still holds."""
        run = without_sheet(self.run) if settings.model_fields_set & SHEET_SOURCES else self.run
        changes: dict[str, object] = {}
        if not has_images:
            for name in ("primary", "feature"):
                features = getattr(run.settings, name)
                changes[name] = tuple(each for each in features if _needs_no_image(each))
            changes["positive"] = ()
        sheet = run.sheet
        if self.means_saved_labels:
            # The sheet and the pattern name the microscope's files. The top goes with each image.
            changes |= dict.fromkeys([*SHEET_SOURCES, "top"])
            sheet = _sheet_of_labels(run, has_images=has_images)
        return run.model_copy(
            update={"settings": run.settings.model_copy(update=changes), "sheet": sheet}
        )


def _needs_no_image(feature: str) -> bool:
    """Say whether a feature, as the user typed it, comes from the labels alone."""
    spellings = [feature, *(f"{feature}_{unit}" for unit in ("um", "um2", "um3"))]
    columns = [find(name) for name in spellings for find in (cell_column, cyst_column)]
    return feature in ("paper", EXCLUDED_SHARE) or any(c and not c.channel for c in columns)


def _means_saved_labels(folder: CystFolder, run: CystRun, output: Path) -> bool:
    """`measure X -o X` leaves results among its inputs, and more inputs may have come since."""
    path = folder.path.resolve()
    sources = {Path(image.source).resolve() for image in run.images if image.holds_labels}
    if not any(source.is_relative_to(path) for source in sources):
        return True
    ours = {folder.image_file("labels", image.image) for image in run.images}
    _refuse_among_results([p for p in _images_in(folder.path / "labels") if p not in ours])
    is_proofread = any(folder.corrected.record_file(i.image).exists() for i in run.images)
    if path == output.resolve() or not is_proofread:
        return False
    known = sources | {Path(image.raw.source).resolve() for image in run.images if image.raw}
    if new := [file for file in _images_in(folder.path) if file.resolve() not in known]:
        raise UsageError(
            f"{folder.path} holds proofread results, and label files that they lack: "
            f"{listed(new, 5)}. First add those, by measuring with -o {folder.path}."
        )
    return True


def check_room_for_results(folder: Path) -> None:
    """Refuse to write results into a folder of labels if later runs would then miss some."""
    _refuse_among_results([path for part in RESULT_FOLDERS for path in _images_in(folder / part)])


def _refuse_among_results(files: Sequence[Path]) -> None:
    if files:
        raise UsageError(
            f"{listed(files, 5)}: that folder's name is taken by the results, which are never "
            "searched for inputs. Move such files, and keep the results apart with another -o."
        )


def _images_in(folder: Path) -> list[Path]:
    return list(filter(is_image, files_under(folder))) if folder.is_dir() else []


def with_same_measuring(settings: Settings, earlier: Sequence[EarlierRun]) -> Settings:
    """Measure as the earlier runs did, unless told otherwise.

    Saved labels are calibrated and have no lumen label, so only the user's own label files need
    the settings that they were read with.
    """
    kept: dict[str, object] = {}
    for each in earlier:
        names = set(CystImageSettings.model_fields)
        if each.means_saved_labels:
            names = MeasureSettings.model_fields.keys() - {"lumen_label"} | {"channel_names"}
        for name in sorted(names - settings.model_fields_set):
            value = getattr(each.run.settings, name)
            if kept.setdefault(name, value) != value:
                raise UsageError(
                    f"The results folders differ in {command_line_name(name)}: {kept[name]} and "
                    f"{value}. Give one value for all, or measure each by itself."
                )
    return settings.model_copy(update=kept)


@dataclass(frozen=True)
class EarlierImage:
    """What a results folder has recorded of one of its own label files."""

    result: CystResult
    stains: Stains
    is_unchanged: bool

    @classmethod
    def of(cls, labels: Path) -> Self | None:
        """Look it up; None for a label file that lies anywhere else."""
        holder = _holder_of(labels)
        record = holder.read_record(labels.stem) if holder else None
        if not (holder and record and record.result):
            return None
        if record.result.measured_as == "whole":
            raise CartoCellError(
                "Its cysts were measured whole, so it has no cells to measure. Run `predict` again."
            )
        is_unchanged = record.result.was_measured_from(labels)
        return cls(record.result, saved_stains(holder, record), is_unchanged)

    def with_what_was_known(self, labels: CellLabels) -> CellLabels:
        """Add the nuclei and the missing voxels and, if no cell was changed, the confidence."""
        if self.result.shape != labels.ids.shape:
            return labels
        stains = replace(self.stains, apical_channel=None, nuclear_channel=None)
        annotations = self.result.cell_annotations() if self.is_unchanged else {}
        missing = self.result.missing_voxels()
        return replace(labels, annotations=annotations, missing=missing, stains=stains)

    def has_same_channels(self, raw: Source) -> bool:
        """Say whether a stack has the channels that were recorded, as far as both name them."""
        names, earlier = raw.channel_names, self.result.channel_names
        pairs = zip(names, earlier, strict=False)
        return len(names) == len(earlier) and all(a == b for a, b in pairs if a and b)


def has_saved_nuclei(labels: Path) -> bool:
    """Say whether a label file lies in a results folder that has its nuclei."""
    around = results_folder_around(labels) if _holder_of(labels) else None
    return bool(
        around and CystFolder(around, CYST_LAYOUT).image_file("nuclei", labels.stem).exists()
    )


def _holder_of(labels: Path) -> CystFolder | None:
    """Give the results folder, or its `corrected/`, in whose `labels/` a file lies."""
    if labels.parent.name != "labels" or not results_folder_around(labels):
        return None
    return ResultsFolder(labels.parent.parent, CYST_LAYOUT)


def with_what_results_knew(jobs: Sequence[Job]) -> list[Job]:
    """Give each label file of a results folder its image's top, time and corrected record.

    No label file holds those.
    """
    known_in = cache(_tops_and_frames_in)
    completed = []
    for job in jobs:
        path = job.source.path
        holder, around = _holder_of(path), results_folder_around(path)
        if holder and around and (record_file := holder.record_file(path.stem)).exists():
            job = replace(job, **known_in(around).get(path.stem, {}))
            if holder.path != around:
                job = replace(job, corrected_record=record_file)
        completed.append(job)
    return completed


def _tops_and_frames_in(path: Path) -> dict[str, dict[str, Any]]:
    folder = ResultsFolder(path, CYST_LAYOUT)
    run = folder.read_run()
    rows = match_rows(run.sheet, run.images) if run.sheet else {}
    found = {}
    for record in folder.automatic_records(run):
        top, origin = top_of(
            record, rows[record.image].values if record.image in rows else {}, run.settings
        )
        frame, plate_position = (
            each and StackLocation(**each.model_dump(include=set(StackLocation.model_fields)))
            for each in (record.frame, record.plate_position)
        )
        found[record.image] = {
            "top": None if origin == "default" else top,
            "frame": frame,
            "plate_position": plate_position,
        }
    return found


def _sheet_of_labels(run: CystRun, *, has_images: bool) -> Sheet | None:
    """Give the run's sheet with a row for each label file, and only what describes the sample."""
    if not run.sheet:
        return None
    dropped = {*SETTING_COLUMNS, "nuclei", "apical"}
    if not (has_images and sheet_names_markers(run)):
        dropped.add("positive")
    described = [key for key in run.sheet.columns if key not in dropped]

    def described_in(row: SheetRow) -> dict[str, str]:
        return {key: row.values[key] for key in described}

    if run.sheet.is_plate_map:
        # The labels keep their wells, so the map's rows still find them.
        columns = described
        rows = [row.model_copy(update={"values": described_in(row)}) for row in run.sheet.rows]
    else:
        columns = ["file", *described]
        rows = [
            SheetRow(line=line, values={"file": f"{image}.tif"} | described_in(row))
            for line, (image, row) in enumerate(match_rows(run.sheet, run.images).items(), start=2)
        ]
    return run.sheet.model_copy(
        update={
            "origin": f"The copy of {run.sheet.origin}",
            "columns": columns,
            "rows": rows,
            "taken_as": {key: text for key, text in run.sheet.taken_as.items() if key in described},
        }
    )
