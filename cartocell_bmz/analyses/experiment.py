"""What every analysis makes of a run's records: the table of images, copies, and the methods."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from cartocell_bmz.batch.run import settings_for_row
from cartocell_bmz.core.columns import Column, conform_table, tables
from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.core.notes import Note, NoteCode
from cartocell_bmz.report.content import Methods, ModelCited
from cartocell_bmz.results.folder import RecordT
from cartocell_bmz.results.records import ModelUsed, Record, Run, are_among
from cartocell_bmz.runtime.package import BUNDLED
from cartocell_bmz.settings.runs import differing_options
from cartocell_bmz.study.images import PlannedImage
from cartocell_bmz.study.plan import Study
from cartocell_bmz.study.sheet_rows import row_settings

COMMON_IMAGE_COLUMNS = [
    column
    for column in tables(0)["images"]
    if column.name in ("image", "condition", "status", "reason", "notes", "source")
    or column.name.startswith("voxel_")
]
"""What `image_table` and `with_notes` fill in. They add `NOUN_count` for `ImageResult.counts`."""


def image_table(
    records: Sequence[RecordT],
    study: Study,
    columns: Sequence[Column],
    own_values: Callable[[RecordT], dict[str, Any]],
) -> pd.DataFrame:
    """Make `images.csv`, with the conditions in the sheet's order and no notes yet.

    Parameters
    ----------
    records, study
        Of the whole run.
    columns
        The table's declared columns. The sheet's own are added after `condition`.
    own_values
        Gives an image's values in the columns that only this analysis has.
    """
    rows = []
    for record in records:
        row: dict[str, Any] = {
            "image": record.image,
            "condition": study.sheet_values(record.image)["condition"],
            "status": record.status,
            "reason": record.reason,
            "source": record.source,
        }
        outcome = record.result or record.failure
        if outcome and outcome.voxel_size_um:
            steps = zip("zyx", outcome.voxel_size_um, strict=True)
            row |= {f"voxel_{axis}_um": step for axis, step in steps}
        if record.result:
            row |= {f"{noun}_count": count for noun, count in record.result.counts().items()}
        rows.append(row | own_values(record))
    table = study.by_condition(pd.DataFrame(rows)).reset_index(drop=True)
    return study.with_sheet_columns(conform_table(table, columns))


def find_duplicates(
    images: Sequence[PlannedImage], fingerprints: Mapping[str, str | None], study: Study
) -> dict[str, Note]:
    """Give a note on each image that must not count, since another is the very same.

    The first copy stays, unless the copies are given different conditions: then none is known to
    be right. An image in which nothing was found has no fingerprint.
    """
    copies = defaultdict(list)
    for image in images:
        if fingerprint := fingerprints.get(image.image):
            copies[fingerprint].append(image)
    sentences: dict[str, str] = {}
    for first, *rest in copies.values():
        # A movie counts once however many of its frames are alike.
        others = [image.image for image in rest if image.specimen(0) != first.specimen(0)]
        names = [first.image, *others]
        if len({study.sheet_values(name)["condition"] for name in names}) > 1:
            sentence = f"{listed(names, 5)} are one image under different conditions."
            sentences |= dict.fromkeys(names, sentence)
        else:
            sentences |= {name: f"{name} is a copy of {first.image}." for name in others}
    return {name: Note(NoteCode.DUPLICATE_IMAGE, text) for name, text in sentences.items()}


def notes_by_image(
    records: Sequence[Record[Any, Any]], *added: Mapping[str, Note]
) -> dict[str, list[Note]]:
    """Give each image's own notes, and then those that comparing it with the others `added`."""
    return {
        record.image: [
            *(record.result.notes if record.result else []),
            *(notes[record.image] for notes in added if record.image in notes),
        ]
        for record in records
    }


def with_notes(images: pd.DataFrame, notes: Mapping[str, Sequence[Note]]) -> pd.DataFrame:
    """Write each image's notes into its row."""
    texts = [" ".join(notes[image]) for image in images["image"]]
    return images.assign(notes=pd.array(texts, "string"))


def check_records_fit(records: Sequence[Record[Any, Any]], run: Run[Any], study: Study) -> None:
    """Refuse a shard that ran with other settings, and a new sheet that would have changed them."""
    common = run.settings.for_image()
    set_by_rows = {"voxel_size", "force_voxel_size", *common.sheet_options.values()}
    expected = common.model_dump(exclude=set_by_rows)
    for record in records:
        if not record.result:
            continue
        used = record.settings.model_dump(exclude=set_by_rows)
        if used != expected or not are_among(record.result.models, run.models):
            raise UsageError(
                f"{record.image} was measured with other settings or another model than the rest. "
                "Run the analysis again with --overwrite."
            )
        if not run.sheet:
            continue
        row = study.rows[record.image]
        asked = row_settings(run.sheet, row, record.result.voxel_size_um)
        wanted = settings_for_row(run, row, asked)
        # A record of 0.1.0 lacks the newer options. Its sheet's columns of those names were notes.
        named = [name for column, name in common.sheet_options.items() if column in asked]
        named = [name for name in named if name in record.settings.model_fields_set]
        differing = differing_options(wanted, record.settings, named)
        if asked.get("voxel_size") not in (None, record.result.voxel_size_um):
            differing.append("voxel_size")
        if differing:
            raise UsageError(
                f"{run.sheet.origin}, line {row.line} sets another {differing[0]} than "
                f"{record.image} was measured with. Run the analysis again with this sheet and "
                "--overwrite."
            )


def methods_of(run: Run[Any], records: Sequence[Record[Any, Any]]) -> Methods:
    """Gather what a report's methods state."""
    results = [record.result for record in records if record.result]
    used = [result.models[0] for result in results if result.models]
    networks = [model for result in results for model in result.models] or run.models
    return Methods(
        versions=sorted({record.product_version for record in records}),
        models=list(dict.fromkeys(_cited(model, run) for model in networks)),
        engines=sorted({f"{m.engine} ({m.precision}, {m.device.upper()})" for m in used}),
        settings=run.settings.model_dump(),
        has_time_series=any(image.frame for image in run.images),
        sheet_headers=run.sheet.taken_as if run.sheet else {},
    )


def _cited(model: ModelUsed, run: Run[Any]) -> ModelCited:
    is_main = model.role == "main"
    # A user's own package can have a bundled model's name, but is then given by its path.
    is_own = is_main and str(run.settings.model) not in BUNDLED
    return ModelCited(
        name=model.name,
        checksum=next(iter(model.sha256.values()))[:12],
        is_bundled=model.name in BUNDLED and not is_own,
        is_main=is_main,
    )
