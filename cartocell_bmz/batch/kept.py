"""The sample sheet and the report's settings, which a results folder keeps from run to run."""

import logging
from collections.abc import Sequence

from cartocell_bmz.batch.pattern import sheet_from_pattern
from cartocell_bmz.batch.records import Planned, Run
from cartocell_bmz.batch.settings import ReportSettings, Settings
from cartocell_bmz.errors import UsageError
from cartocell_bmz.io.sheet import Sheet, read_sheet

_log = logging.getLogger(__name__)

_SHEET_SETTINGS = {"samples", "pattern"}


def with_kept(
    settings: Settings, before: Run | None, images: Sequence[Planned]
) -> tuple[Settings, Sheet | None]:
    """Fill in the report's settings that were not given from an earlier run, and read the sheet."""
    given = settings.model_fields_set
    if settings.samples and settings.pattern:
        raise UsageError("Give --samples or --pattern, not both.")
    if before:
        kept = (
            ReportSettings.model_fields.keys()
            - given
            - (_SHEET_SETTINGS if given & _SHEET_SETTINGS else set())
        )
        settings = settings.model_copy(
            update={name: getattr(before.settings, name) for name in kept}
        )
    if settings.pattern:
        return settings, sheet_from_pattern(settings.pattern, images)
    if not settings.samples:
        return settings, None
    if before and "samples" not in given:
        if not settings.samples.is_file():
            _log.info("%s is gone, so the folder's own copy of it is used.", settings.samples)
            return settings, before.sheet
        _log.info("Using the sample sheet of the earlier run, %s.", settings.samples)
    path = settings.samples.absolute()
    return settings.model_copy(update={"samples": path}), read_sheet(path)
