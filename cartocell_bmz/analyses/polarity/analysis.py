"""`polarity`: microscope files in, a results folder of classified spheroids out."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cartocell_bmz.analyses.channels import check_numbers, one_task_per_channel_list
from cartocell_bmz.analyses.models import choose_model, compute_for, model_for, networks_used
from cartocell_bmz.analyses.polarity.classify import classify_stack
from cartocell_bmz.analyses.polarity.experiment import plan_polarity_study, read_experiment
from cartocell_bmz.analyses.polarity.ratings import import_rating_files
from cartocell_bmz.analyses.polarity.record import (
    POLARITY_LAYOUT,
    PolarityFolder,
    PolarityRecord,
    PolarityRun,
    SpheroidResult,
)
from cartocell_bmz.analyses.polarity.summary import summarise_spheroids
from cartocell_bmz.batch.analysis import Analysis, Summary
from cartocell_bmz.batch.run import run_batch
from cartocell_bmz.batch.task import ModelChoice, Task
from cartocell_bmz.batch.worklist import Job, find_sources
from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.polarity.classifier import Classifier, open_classifier_package
from cartocell_bmz.polarity.roles import parse_roles
from cartocell_bmz.runtime.engine import Compute
from cartocell_bmz.settings.runs import PolaritySettings

_log = logging.getLogger(__name__)


def run_polarity(
    inputs: Sequence[Path], output: Path, settings: PolaritySettings, *, overwrite: bool
) -> pd.DataFrame:
    """Classify and compare the spheroids in files or folders, and give `images.csv`."""
    jobs = [Job(source) for source in find_sources(inputs, settings)]
    return run_batch(PolarityAnalysis(), jobs, output, settings, overwrite=overwrite)


_NETWORK_SECONDS_A_STACK = 0.01


class PolarityAnalysis(Analysis[PolaritySettings, PolarityRecord]):
    """Find spheroids, and give each a polarity group."""

    name = "polarity"
    layout = POLARITY_LAYOUT
    object_table = "polarity"
    report_modules = ("cartocell_bmz.report.plots.spheroids", "cartocell_bmz.report.pages.polarity")

    def choose_model(
        self, settings: PolaritySettings, tasks: Sequence[Task[PolarityRecord]]
    ) -> ModelChoice:
        """Open the classifier."""
        compute = compute_for(settings, _NETWORK_SECONDS_A_STACK * len(tasks))
        opened = [_open_classifier(settings.model, compute)]
        return choose_model(settings.model, compute, opened, is_on_cluster=settings.is_on_cluster)

    def check(self, tasks: Sequence[Task[PolarityRecord]], run: PolarityRun, output: Path) -> None:
        """Stop if an image's stains are not named, or a channel's number is not one thing."""
        plan_polarity_study(run)
        for task in tasks:
            try:
                parse_roles(task.record.settings.role_texts)
            except UsageError as error:
                source = task.job.source
                raise UsageError(
                    f"{source.path} has the channels {source.channel_list}. {error}"
                ) from error
        if not run.settings.roles:
            return
        if own := [task.record.image for task in tasks if "channel" in task.columns_from_sheet]:
            _log.warning("The sample sheet's channels win over --channels for %s.", listed(own, 5))
        # An image that lacks a channel gets a row with that reason.
        examples = one_task_per_channel_list(tasks, "channel", may_be_flat=True)
        sources = [task.job.source for task in examples]
        check_numbers(
            [source for source in sources if all(source.channel_names)],
            list(run.settings.roles.values()),
            "Give --channels by name, or a `channel` column in the sample sheet.",
        )

    def process(self, task: Task[PolarityRecord]) -> tuple[SpheroidResult, dict[str, bytes]]:
        """Find and classify the spheroids of one stack."""
        classifier = model_for(task, _open_classifier)
        return classify_stack(task, classifier, networks_used(classifier))

    def import_ratings(
        self, folder: PolarityFolder, run: PolarityRun, files: Sequence[Path]
    ) -> None:
        """Keep the ratings in `corrections/`, if they all fit."""
        experiment = read_experiment(folder, run)
        import_rating_files(folder.corrections.path, files, experiment.spheroids, experiment.groups)

    def summarise(self, folder: PolarityFolder, run: PolarityRun) -> Summary:
        """Make the tables and the tests of spheroids."""
        return summarise_spheroids(folder, run)


def _open_classifier(name_or_path: str | Path, compute: Compute) -> Classifier:
    return Classifier(open_classifier_package(name_or_path), compute)
