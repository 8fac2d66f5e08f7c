"""What a batch needs to know of an analysis. Nothing else depends on which one runs."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic

import pandas as pd

from cartocell_bmz.batch.local import SpareProcesses
from cartocell_bmz.batch.task import ModelChoice, Task
from cartocell_bmz.batch.worklist import Job
from cartocell_bmz.core.errors import UsageError
from cartocell_bmz.core.notes import Note
from cartocell_bmz.io.tables import write_csv
from cartocell_bmz.results.folder import Layout, RecordT, ResultsFolder
from cartocell_bmz.results.records import ImageResult, Run, RunSettingsT
from cartocell_bmz.results.report_files import ReportFiles
from cartocell_bmz.study.images import PlannedImage

if TYPE_CHECKING:
    from cartocell_bmz.report.content import DrawnFigures

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """All that follows from a run's records."""

    tables: dict[str, pd.DataFrame]
    """As their CSV files have them, by name."""
    notes: Mapping[str, Sequence[Note]]
    """By image: its own, and those that only the whole experiment shows."""
    cautions: list[str]
    """What a reader must know to judge the tests."""
    write_pages: Callable[[ReportFiles, SpareProcesses], None]
    """Saves the figures and the pages."""
    draw_figures: Callable[[], "DrawnFigures"] = tuple
    """Draws the figures without saving them."""


class Analysis(ABC, Generic[RunSettingsT, RecordT]):
    """One way from images to a results folder, such as `predict`. It holds no state."""

    name: ClassVar[str]
    layout: Layout[RunSettingsT, RecordT]
    object_table: ClassVar[str] = "images"
    """The table with a row for each id in an image's labels, if the analysis makes labels."""
    report_modules: ClassVar[Sequence[str]] = ()
    """Slow imports of `rebuild`, which can be done while a worker has a lone image."""

    def folder_at(self, path: Path) -> ResultsFolder[RunSettingsT, RecordT]:
        """Give this analysis's results folder at a path."""
        return ResultsFolder(path, self.layout)

    # Before any voxel is read

    def choose_model(
        self, settings: RunSettingsT, tasks: Sequence[Task[RecordT]]
    ) -> ModelChoice | None:
        """Open the model and settle its device, if the analysis runs one."""
        return None

    def with_side_files(
        self, jobs: Sequence[Job], images: Sequence[PlannedImage], settings: RunSettingsT
    ) -> Sequence[Job]:
        """Add to each job the files that go with its image by name, such as ROIs."""
        return jobs

    def with_own_settings(
        self, tasks: Sequence[Task[RecordT]], run: Run[RunSettingsT]
    ) -> Sequence[Task[RecordT]]:
        """Settle what each image's settings owe to its file, such as which way is up."""
        return tasks

    @abstractmethod
    def check(self, tasks: Sequence[Task[RecordT]], run: Run[RunSettingsT], output: Path) -> None:
        """Raise `UsageError` if the files' headers or the sample sheet do not fit the settings."""

    def bytes_needed(self, task: Task[RecordT]) -> int:
        """Estimate the most memory that one image takes."""
        return task.job.source.bytes_needed

    # One image, in any process

    @abstractmethod
    def process(self, task: Task[RecordT]) -> tuple[ImageResult, dict[str, bytes]]:
        """Give an image's result, and the content of its files by their kind in `layout`.

        A `CartoCellError` fails this image only.
        """

    # The user's corrections

    def save_corrections(
        self, folder: ResultsFolder[RunSettingsT, RecordT], images: Collection[str]
    ) -> None:
        """Keep the user's edits to the files of images whose results are about to be deleted."""
        return

    def has_new_corrections(
        self, folder: ResultsFolder[RunSettingsT, RecordT], run: Run[RunSettingsT]
    ) -> bool:
        """Say whether `apply_corrections` would change anything."""
        return False

    def apply_corrections(
        self, folder: ResultsFolder[RunSettingsT, RecordT], run: Run[RunSettingsT]
    ) -> None:
        """Bring the records up to date. The folder is locked."""
        return

    def import_ratings(
        self,
        folder: ResultsFolder[RunSettingsT, RecordT],
        run: Run[RunSettingsT],
        files: Sequence[Path],
    ) -> None:
        """Keep the ratings in these files. The folder is locked."""
        raise UsageError(f"{folder.path} holds the results of `{self.name}`, which has no ratings.")

    # The whole experiment

    @abstractmethod
    def summarise(
        self, folder: ResultsFolder[RunSettingsT, RecordT], run: Run[RunSettingsT]
    ) -> Summary:
        """Make the tables and the tests from the records alone, and write nothing."""

    def spare_processes(self, run: Run[RunSettingsT]) -> SpareProcesses:
        """Start the processes that will help with the report, which takes them a second."""
        return SpareProcesses(0)

    def rebuild(
        self, folder: ResultsFolder[RunSettingsT, RecordT], run: Run[RunSettingsT]
    ) -> pd.DataFrame:
        """Write the tables, the report and `run.json` of a locked folder. Give `images.csv`."""
        self.apply_corrections(folder, run)
        with self.spare_processes(run) as spare:
            summary = self.summarise(folder, run)
            for caution in summary.cautions:
                _log.warning("%s", caution)
            files = folder.report_files(summary.tables)
            files.begin()
            folder.write_run(run)
            for name, table in summary.tables.items():
                write_csv(folder.table_file(name), table)
            _log.info("Drawing the report.")
            summary.write_pages(files, spare)
        files.finish()
        return summary.tables["images"]
