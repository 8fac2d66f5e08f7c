"""What `predict` and `measure` share: all but where the labels come from."""

import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cartocell_bmz.analyses.cysts import corrected
from cartocell_bmz.analyses.cysts.channel_numbers import ExperimentChannels
from cartocell_bmz.analyses.cysts.correction_import import CorrectionImporter
from cartocell_bmz.analyses.cysts.monolayer_sides import with_monolayer_sides
from cartocell_bmz.analyses.cysts.plan import plan_cyst_study
from cartocell_bmz.analyses.cysts.record import CYST_LAYOUT, CystFolder, CystRecord, CystRun
from cartocell_bmz.batch.analysis import Analysis, Summary
from cartocell_bmz.batch.local import SpareProcesses
from cartocell_bmz.batch.task import Task
from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.core.grid import MDCK_CELL_SIZE, WORKING_VOXEL_SIZE
from cartocell_bmz.runtime.engine import Compute
from cartocell_bmz.segment.model import Model, open_package
from cartocell_bmz.settings.runs import Settings

_VOXELS_A_SECOND = 8e6
"""What one core gets through the compact network."""
_IMAGES_FOR_A_SPARE_PROCESS = 16
_MOST_SPARE_PROCESSES = 4
"""These draw all the maps in the time that the other figures take."""
_MAP_MODULES = ("cartocell_bmz.report.plots.map_figures", "cartocell_bmz.report.plots.files")


class CystAnalysis(Analysis[Settings, CystRecord]):
    """An analysis that measures the cells of cysts."""

    layout = CYST_LAYOUT
    object_table = "cells"
    report_modules = (
        "cartocell_bmz.analyses.cysts.summary",
        "cartocell_bmz.report.pages.cysts",
        "cartocell_bmz.report.plots.figures",
        "matplotlib.backends.backend_pdf",
    )
    with_own_settings = staticmethod(with_monolayer_sides)

    def check(self, tasks: Sequence[Task[CystRecord]], run: CystRun, output: Path) -> None:
        """Check that the options name only features and columns that there will be."""
        names = {}
        for task in tasks:
            stack = task.job.raw if task.job.holds_labels else task.job.source
            # A file that cannot be read fails by itself, whatever the sheet asks of its channels.
            if not (stack and stack.problem):
                names[task.record.image] = stack.channel_names if stack else ()
        has_nuclei = any(map(self.will_have_nuclei, tasks))
        plan_cyst_study(run, ExperimentChannels.of(names), has_nuclei=has_nuclei)

    def will_have_nuclei(self, task: Task[CystRecord]) -> bool:
        """Say whether nuclei will be sought in an image."""
        return task.record.settings.has_nuclei

    def save_corrections(self, folder: CystFolder, images: Collection[str]) -> None:
        """Take in the label files that were edited in place."""
        importer = CorrectionImporter(folder)
        for record in map(folder.read_record, sorted(images)):
            if record and record.result:
                importer.import_files_of(record)

    def has_new_corrections(self, folder: CystFolder, run: CystRun) -> bool:
        """Say whether `corrected/` is out of date."""
        return corrected.is_outdated(folder, run)

    def apply_corrections(self, folder: CystFolder, run: CystRun) -> None:
        """Measure anew each image whose corrections have changed."""
        corrected.refresh(folder, run)

    def summarise(self, folder: CystFolder, run: CystRun) -> Summary:
        """Make the tables and the tests of cysts."""
        # Workers import this module too, and need no statistics.
        from cartocell_bmz.analyses.cysts.summary import summarise_cysts

        return summarise_cysts(folder, run.without_empty_wells())

    def spare_processes(self, run: CystRun) -> SpareProcesses:
        """Start those that will draw sheets of maps, if there may be many."""
        most = min(len(run.images) // _IMAGES_FOR_A_SPARE_PROCESS, _MOST_SPARE_PROCESSES)
        return SpareProcesses(most, _MAP_MODULES)


def open_model(name_or_path: str | Path, compute: Compute) -> Model:
    """Open a model that segments."""
    return Model(open_package(name_or_path), compute)


def working_voxels(task: Task[CystRecord]) -> float:
    """Estimate an image's size on the network's grid. It is 0 if its voxel size is not known."""
    try:
        volume = math.prod([*task.job.source.shape, *task.voxel_size()])
    except CartoCellError:
        return 0
    scale = (task.record.settings.cell_size or MDCK_CELL_SIZE) / MDCK_CELL_SIZE
    return volume / math.prod(WORKING_VOXEL_SIZE) / scale**3


def network_seconds(tasks: Iterable[Task[CystRecord]]) -> float:
    """Estimate how long one core takes to run the compact network over these images."""
    return sum(map(working_voxels, tasks)) / _VOXELS_A_SECOND
