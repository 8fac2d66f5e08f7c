"""Warnings about an experiment's validity, which are shown beside its result and logged."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import pandas as pd

from cartocell_bmz.core.errors import listed
from cartocell_bmz.core.flags import has_flag
from cartocell_bmz.core.notes import NoteCode
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.report.content import NotesByImage, notes_with_code
from cartocell_bmz.report.exclusion_words import REASONS
from cartocell_bmz.report.kinds import Kind
from cartocell_bmz.stats.confounders import MEASURED_AS, confounding_settings
from cartocell_bmz.stats.design import Design
from cartocell_bmz.stats.exclusions import UnequalLoss, unequal_losses
from cartocell_bmz.stats.experiment import is_gradient
from cartocell_bmz.stats.inference import ALPHA
from cartocell_bmz.stats.nested import MAX_GROUPS_FOR_ALL_PAIRS

ANY_SWAP_VERSION = "0.1.0"
"""The release that called every swap of neighbours a scutoid, however small."""

_MAX_PER_KIND = 5
_STATED_SETTINGS = {
    "bit_depth": "bit depth",
    "exposure_ms": "exposure",
    "gain": "gain",
    "light_power": "light power",
}
_FIXES = {
    CystFlag.DUPLICATE_IMAGE: (
        "Copies of an image are not tested. Remove them, or correct the sheet."
    ),
    CystFlag.ODD_CELL_SIZE: (
        "The voxel size is probably wrong, so those cysts are not tested. Correct it in the sample "
        "sheet or, if it is right, give --keep odd_cell_size."
    ),
}
_SHEET_FIXES = {
    CystFlag.TOP_OR_BOTTOM_CUT: (
        "The stack cuts off the top or the bottom of the monolayer. Image a few slices beyond both."
    ),
    CystFlag.LOOKS_LIKE_A_SHEET: (
        "It is no cyst. Give --monolayer top or --monolayer bottom, whichever side is apical."
    ),
    CystFlag.NOT_A_SHEET: (
        "Many cells line a lumen or an overhang. If these are cysts, leave out --monolayer."
    ),
}
_SIZE_BIAS = (
    "Large ones are cut most often, so sizes in {0} read too small: image deeper and wider."
)
_OTHER_BIAS = "What remains of {0} may not be typical, so look at what was left out there."


def find_cautions(
    images: pd.DataFrame,
    objects: pd.DataFrame,
    noun: str,
    tests: pd.DataFrame,
    stains: pd.DataFrame,
    design: Design,
    suspect_files: Mapping[CystFlag, Mapping[str, str]],
    notes: NotesByImage,
) -> list[str]:
    """Find the warnings about an experiment, the most serious first.

    Parameters
    ----------
    images, tests
        The tables of those names.
    objects
        Each cyst or spheroid, which `noun` names, with its `condition` and the `reason` for which
        it is not tested, or an empty text.
    stains
        The `condition` and a `stain` for each channel of each image, and those columns of
        `acquisition.csv` that the results depend on.
    design
        Says which conditions are compared.
    suspect_files
        By flag and then by image, why that image is kept out of the tests.
    notes
        The notes of each image, by its name.

    Returns
    -------
    list of str
        A short paragraph for each warning.
    """
    failures = images.assign(reason=images["status"].map({"ok": "", "failed": "a failed analysis"}))
    return [
        *_unequal_exclusions(objects, noun, design),
        *_unequal_exclusions(failures, "images", design),
        *_confounded_tests(tests),
        *(
            " ".join([*list(dict.fromkeys(sentences.values()))[:_MAX_PER_KIND], _FIXES[flag]])
            for flag, sentences in suspect_files.items()
            if sentences
        ),
        *_different_channels(stains, design),
        *_unstated_settings(stains),
        *_coarse_images(notes, len(images)),
        *_different_times(images[images["status"] == "ok"], design),
        *_too_many_conditions(design.groups(objects, "condition"), design),
    ]


def mixed_kinds(kinds: Mapping[str, Kind], tests: pd.DataFrame) -> Iterator[str]:
    """Warn if the images, whose kinds are given by name, were measured in several ways."""
    counts = Counter(kind.name for kind in kinds.values())
    if len(counts) > 1:
        parts = (f"{name} in {count} of {len(kinds)}" for name, count in counts.items())
        outcome = "Their values need not agree"
        if withheld := tests["confounded_by"].str.contains(MEASURED_AS).sum():
            outcome = (
                f"That differs between the groups and leaves {withheld} of the tests with no p"
            )
        yield (
            f"The images were not all measured in one way: there are {listed(parts)}. {outcome}, "
            "so measure all images alike, or analyse each kind by itself."
        )


def mixed_scutoid_rules(versions: Collection[str]) -> Iterator[str]:
    """Warn if only some images were measured again since the rule for scutoids changed."""
    if ANY_SWAP_VERSION in versions and len(versions) > 1:
        yield (
            f"Some images were measured by version {ANY_SWAP_VERSION}, which finds more scutoids, "
            "and others have been measured again since. Analyse all again with --overwrite before "
            "you compare scutoids."
        )


def options_without_cells(kind: Kind, *, are_given: bool) -> Iterator[str]:
    """Warn if the options ask for what only cells have, and there are none."""
    if are_given and not kind.has_cells:
        yield (
            "The cysts were measured whole, so there are no cells to call positive or to map. "
            "Compare each channel's intensity in the tissue instead, or image with smaller voxels."
        )


def sheet_cautions(images: pd.DataFrame, cysts: pd.DataFrame, notes: NotesByImage) -> Iterator[str]:
    """Say why sheets of cells have no heights, and warn if they may be upside down."""
    excluded = cysts[cysts["status"] == "excluded"]
    for flag, fix in _SHEET_FIXES.items():
        if len(names := excluded.loc[has_flag(excluded, flag), "image"].unique()):
            yield f"The sheet of cells in {listed(names, 3)} gives no heights. {fix}"
    has_sides = has_flag(cysts, CystFlag.MONOLAYER) & ~has_flag(cysts, CystFlag.NUCLEI_ONLY)
    sheets = images[images["image"].isin(cysts.loc[has_sides, "image"])]
    if len(assumed := sheets.loc[sheets["top_from"] == "default", "image"]):
        yield (
            f"The last slice was assumed to be the top of {listed(assumed, 3)}. If it is not, "
            "apical and basal values are swapped: analyse again with --top first and --overwrite. "
            "If it is, confirm that with --top last."
        )
    if opposite := notes_with_code(notes, NoteCode.APICAL_MARKER_OPPOSITE):
        yield f"{listed(opposite, 3)}: {next(iter(opposite.values()))}"


def gradients_with_assumed_top(images: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """Warn if a finding would be reversed, were the stacks the other way up."""
    findings = tests.loc[tests["p_adjusted"] < ALPHA, "feature"]
    assumed = images.loc[(images["status"] == "ok") & (images["top_from"] == "default"), "image"]
    if len(assumed) and any(map(is_gradient, findings)):
        yield (
            f"The files do not say which slice is the top of {listed(assumed, 3)}, so the last was "
            "assumed. If it is the first, their top-to-bottom gradients have the opposite sign. "
            "Run `report` with --top first or --top last."
        )


def unequal_layers(cysts: pd.DataFrame, design: Design, kind: Kind) -> Iterator[str]:
    """Warn if the features that need one closed layer describe unequal parts of the conditions."""
    tested = cysts[cysts["status"] != "excluded"]
    features = "Heights, faces and neighbours" if kind.has_faces else "The sizes of lumens"
    reasons = tested["is_one_layer"].map({1: "", 0: "not one layer"})
    if losses := _worst_losses(tested.assign(reason=reasons), design):
        worst, *others = losses
        more, fewer = _counts_in_words(worst)
        where = f" at {design.factor} {worst.level}" if worst.level else ""
        names = listed((loss.conditions[0] for loss in others), _MAX_PER_KIND)
        elsewhere = f" They are also more common in {names}." if others else ""
        yield (
            f"Some {kind.noun}s are not {kind.layer}: {more}{where}, and {fewer}.{elsewhere} "
            f"{features} describe only the other {kind.noun}s. Say so when you report them."
        )


def _worst_losses(table: pd.DataFrame, design: Design) -> list[UnequalLoss]:
    """With many conditions, one that lost much would be named once for each of the others."""
    losses = unequal_losses(table, design)
    worst = {loss.conditions[0]: loss for loss in reversed(losses)}.values()
    return sorted(worst, key=lambda loss: -loss.gap)


def _counts_in_words(loss: UnequalLoss) -> list[str]:
    return [
        f"{lost} of {total} ({lost / total:.0%}) in {name}"
        for name, lost, total in zip(loss.conditions, loss.lost, loss.out_of, strict=True)
    ]


def _unequal_exclusions(table: pd.DataFrame, noun: str, design: Design) -> Iterator[str]:
    worst = _worst_losses(table, design)
    for loss in worst[:_MAX_PER_KIND]:
        more, fewer = _counts_in_words(loss)
        bias = _SIZE_BIAS if loss.reason == CystFlag.CUT_BY_EDGE else _OTHER_BIAS
        reason = REASONS.get(loss.reason, loss.reason)
        cause = f"for {reason}" if loss.is_only_that_reason else f"mainly for {reason}"
        where = f" at {design.factor} {loss.level}" if loss.level else ""
        yield (
            f"Unequal shares of the {noun}{where} were left out, {cause}: {more}, against "
            f"{fewer}. {bias.format(loss.conditions[0])}"
        )
    if others := [loss.conditions[0] for loss in worst[_MAX_PER_KIND:]]:
        yield f"Many {noun} were left out in {listed(others)} too, so look at those as well."


def _confounded_tests(tests: pd.DataFrame) -> Iterator[str]:
    # No option waives the way of measuring, so it has a warning of its own.
    if settings := [name for name in confounding_settings(tests) if name != MEASURED_AS]:
        count = (~tests["confounded_by"].isin(["", MEASURED_AS])).sum()
        yield (
            f"The groups were not imaged alike ({listed(settings).replace('_', ' ')}), so there is "
            f"no p for {count} of the tests. If you know that a difference does not matter, "
            f"give --ignore-difference {settings[0]}."
        )


def _different_channels(stains: pd.DataFrame, design: Design) -> Iterator[str]:
    conditions = design.groups(stains, "condition")
    lacking = []
    for stain, conditions_with_it in (
        stains.groupby("stain", sort=False)["condition"].agg(set).items()
    ):
        if others := [name for name in conditions if name not in conditions_with_it]:
            lacking.append(f"{stain} is not in {listed(others, 3)}")
    if lacking:
        yield (
            f"The conditions have different channels: {'; '.join(lacking[:_MAX_PER_KIND])}. If "
            "only their names differ, make them alike with --channel-names."
        )


def _unstated_settings(stains: pd.DataFrame) -> Iterator[str]:
    settings = [name for name in _STATED_SETTINGS if name in stains]
    is_stated = stains.groupby("condition", sort=False)[settings].count() > 0
    if partly_stated := [name for name in settings if is_stated[name].nunique() > 1]:
        lacking = is_stated.index[~is_stated[partly_stated].all(axis=1)]
        yield (
            f"The files of {listed(lacking, 3)} do not state the "
            f"{listed(_STATED_SETTINGS[name] for name in partly_stated)}, as the others do. They "
            "may have been converted, or imaged differently: check that before you trust an "
            "intensity."
        )


def _coarse_images(notes: NotesByImage, image_count: int) -> Iterator[str]:
    if coarse := list(notes_with_code(notes, NoteCode.TOO_COARSE_FOR_SCUTOIDS).values()):
        yield f"{coarse[0]} This is so in {len(coarse)} of {image_count} images."


def _different_times(images: pd.DataFrame, design: Design) -> Iterator[str]:
    if not design.time or not len(images):
        return
    times = design.groups(images, design.time)
    shared = design.shared_times(images)
    if len(shared) < len(times):
        yield (
            "The conditions were not filmed at the same times. A test uses only the times that its "
            f"two conditions share, and figures that pool times use the {len(shared)} of "
            f"{len(times)} that all share. Check that these cover the period of your question."
        )


def _too_many_conditions(conditions: list[str], design: Design) -> Iterator[str]:
    if len(conditions) > MAX_GROUPS_FOR_ALL_PAIRS and design.control not in conditions:
        yield (
            f"With {len(conditions)} conditions, each is compared only with the first, "
            f"{conditions[0]}. Give --control to choose another."
        )
