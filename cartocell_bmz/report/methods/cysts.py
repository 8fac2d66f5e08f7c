"""The methods of cysts, territories, whole cysts and monolayers."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from cartocell_bmz.measure.flags import KEEP_ALL, CystFlag
from cartocell_bmz.measure.phenotypes import PHENOTYPES
from cartocell_bmz.report.cautions import ANY_SWAP_VERSION
from cartocell_bmz.report.content import CystReport
from cartocell_bmz.report.exclusion_words import REASONS
from cartocell_bmz.report.kinds import Kind
from cartocell_bmz.report.methods.images import engine_sentences, image_sentences, model_name
from cartocell_bmz.report.methods.positive_cells import positive_cell_sentences
from cartocell_bmz.report.methods.references import Citations, Reference
from cartocell_bmz.report.methods.statistics import comparison_sentences, share_sentences
from cartocell_bmz.report.methods.words import Sections, counted, joined, span, was

_MOST_CONDITIONS_NAMED = 8
_SIZE_ORIGINS = {"given": "set by hand", "image": "roughly estimated from it", "default": "assumed"}


def cyst_sections(content: CystReport, cite: Citations) -> Sections:
    """Give the paragraphs of a run of `predict` or `measure`."""
    return {
        "Images": _images(content, cite),
        "Segmentation": _segmentation(content),
        "Measurements": _measurements(content),
        "Positive cells": positive_cell_sentences(content),
        "Exclusions": _exclusions(content),
        "Statistics": _statistics(content, cite),
    }


def _images(content: CystReport, cite: Citations) -> Iterator[str]:
    yield from image_sentences(content, f"CartoCell {cite(Reference.CARTOCELL)}")
    if (factor := content.methods.settings["z_correction"]) != 1:
        yield f"The z step was multiplied by {factor:g} to correct for refractive-index mismatch."
    if len(kinds := Counter(kind.name for kind in content.kinds.values())) > 1:
        parts = (f"{name} in {counted(count, 'image')}" for name, count in kinds.items())
        yield f"There were {joined(parts)}."


def _segmentation(content: CystReport) -> Iterator[str]:
    kinds = set(content.kinds.values())
    if any(kind.has_cells for kind in kinds):
        yield from _cell_segmentation(content, kinds)
    if any(not kind.has_cells for kind in kinds):
        yield (
            "Cysts that were measured whole were not divided into cells. Their outlines and lumens "
            "were found by intensity, and refined by small neural networks that were trained only "
            "on simulated images. Lumens under about 20 µm across are not seen in this way."
        )
    cysts, noun = content.cysts, content.kind.noun
    steps = {
        "corrected by hand": int(cysts["edited"].sum()),
        "accepted": int((cysts["review"] == "accepted").sum()),
        "rejected": int((cysts["review"] == "excluded").sum()),
    }
    if done := [f"{counted(n, noun)} {was(n)} {step}" for step, n in steps.items() if n]:
        yield f"During proofreading, {joined(done)}."
    elif content.methods.models:
        yield "The segmentation was not corrected by hand."


def _cell_segmentation(content: CystReport, kinds: set[Kind]) -> Iterator[str]:
    models = content.methods.models
    if not (main := [model for model in models if model.is_main]):
        yield "Cells were measured in label images that had been made beforehand."
    else:
        names = joined(map(model_name, main), "or")
        if content.kind.has_faces:
            yield f"Cells were segmented in 3D with {names}, followed by a watershed."
        if any(kind.has_cells and not kind.has_faces for kind in kinds):
            yield (
                "Where there was no outline stain, the tissue was divided into one territory for "
                f"each nucleus with {names}."
            )
        yield from engine_sentences(content)
    if others := [model_name(model) for model in models if not model.is_main]:
        yield f"The analysis also used {joined(others)}."
    if bundled := sum(model.is_bundled for model in models):
        subject = "The bundled model is" if bundled == 1 else "Each bundled model is"
        yield f"{subject} a 3D residual U-Net that was trained only on simulated images."
    sizes = content.images.dropna(subset=["cell_size_um", "cell_size_from"])
    if main and len(sizes):
        origins = joined((_SIZE_ORIGINS[origin] for origin in sizes["cell_size_from"]), "or")
        yield (
            f"For segmentation, each image was rescaled by a nominal cell size "
            f"({span(sizes['cell_size_um'])} µm), which was {origins}."
        )
    if content.cells.filter(["nucleus_count"]).count().any():
        part = content.kind.cell_noun
        yield f"Nuclei were the connected parts of the nuclear mask within each {part}."


def _measurements(content: CystReport) -> Iterator[str]:
    kind, settings = content.kind, content.methods.settings
    kinds = set(content.kinds.values())
    if kind.has_faces:
        yield from _cell_shapes(content)
    if any(own.has_cells and not own.has_faces for own in kinds):
        yield "Cell shapes, faces, neighbours and lumens were not measured in territories."
    if any(not own.is_round for own in kinds):
        side = f"the {settings['monolayer']}" if settings["monolayer"] else "one side"
        yield f"Each field of a monolayer was measured as one sheet, with {side} taken as apical."
        yield "Cell density was the number of cells per area along the sheet."
    if any(not own.is_round and own.has_faces for own in kinds):
        yield (
            "Cells with no basal face counted as a second layer, and cells that the sides of the "
            "field cut were left out of the means."
        )
    if kind.is_round:
        yield "A cyst's size and shape were those of all that its outer surface enclosed."
    if any(own.is_round and own.has_phenotypes for own in kinds):
        filled = ", filled (with cells in its one lumen)" if kind.has_cells else ""
        yield f"Each cyst was classed in 3D as single-lumen, multi-lumen{filled} or solid."
    if content.cysts.filter(["apical_side"]).fillna("").ne("").any(axis=None):
        yield "The apical side was the side, inner or outer, on which the apical marker lay."
    if len(content.acquisition):
        yield "Intensities were mean grey levels above the local background."


def _cell_shapes(content: CystReport) -> Iterator[str]:
    settings = content.methods.settings
    if content.kind.is_round:
        yield "In a cyst, faces on a lumen were called apical, and those on the outside basal."
    yield (
        "Volumes were counted in voxels. Areas were estimated from voxel faces weighted by the "
        "local surface normal, and heights were measured between the middles of the apical and "
        "basal faces."
    )
    yield (
        "Two cells were lateral neighbours if their shared wall made up at least "
        f"{100 * settings['least_contact_share']:g}% of the walls of each, and apical or basal "
        f"neighbours if those faces also came within {settings['neighbour_reach']:g} µm."
    )
    versions = set(content.methods.versions)
    if versions != {ANY_SWAP_VERSION}:
        yield (
            "Scutoids were the cells of a four-cell exchange of neighbours between the apical and "
            "the basal third of the layer, in which each of the two exchanged walls was the wider "
            "on its side by at least an eighth of the median cell diameter."
        )
        yield "They were not determined where cells were under 8 z steps across."
    if ANY_SWAP_VERSION in versions:
        yield (
            f"In the results of version {ANY_SWAP_VERSION}, scutoids were the cells of any "
            "four-cell exchange of neighbours between the apical and basal faces, however small."
        )


def _exclusions(content: CystReport) -> Iterator[str]:
    kind = content.kind
    cysts = content.cysts[content.cysts["stands_for_cyst"]]
    if cysts.empty:
        yield f"No {kind.noun} was found."
        return
    is_excluded = cysts["status"] == "excluded"
    if excluded := int(is_excluded.sum()):
        yield (
            f"Of {counted(len(cysts), kind.noun)}, {excluded:,} {was(excluded)} excluded"
            f"{_by_condition(is_excluded, cysts['condition'])}. {_reasons(content, 'all')}"
        )
    else:
        yield f"The analysis covered {counted(len(cysts), kind.noun)}, and none was excluded."
    tested = cysts[~is_excluded]
    layered = content.rows_that(tested, lambda own: own.has_layers)
    is_other = layered["is_one_layer"] != 1
    if others := int(is_other.sum()):
        features = "heights, faces and neighbours" if kind.has_faces else "the size of the lumen"
        yield (
            f"Features that need {kind.layer}, such as {features}, were not compared in "
            f"{counted(others, kind.noun)}{_by_condition(is_other, layered['condition'])}. "
            f"{_reasons(content, 'layer')} All other features were compared in these too."
        )
    keep = content.methods.settings["keep"]
    if KEEP_ALL in keep:
        yield f"The rules that leave out {kind.noun}s for their form or position were waived."
    if kept := [REASONS[flag] for flag in keep if flag != KEEP_ALL]:
        yield f"{kind.noun.capitalize()}s were not left out for {joined(kept, 'or')}."
    if flagged := int((tested["status"] == "flagged").sum()):
        yield (
            f"Automatic checks suggested a segmentation error in {counted(flagged, kind.noun)}, "
            f"which {was(flagged)} kept in the analysis."
        )


def _by_condition(is_left_out: pd.Series, conditions: pd.Series) -> str:
    groups = is_left_out.groupby(conditions, sort=False)
    if len(groups) > _MOST_CONDITIONS_NAMED:
        return f" ({span(groups.sum())} per condition)"
    parts = (f"{own.sum():,} of {len(own):,} in {name}" for name, own in groups)
    return f" ({joined(parts)})" if len(groups) > 1 else ""


def _reasons(content: CystReport, tests: str) -> str:
    rows = content.left_out[content.left_out["tests"] == tests]
    counts = rows.groupby("reason")["count"].sum().sort_values(ascending=False)
    parts = [
        f"{REASONS[flag]} (n = {count:,})"
        for flag, count in counts.items()
        if flag in REASONS and flag != CystFlag.NUCLEI_ONLY
    ]
    return f"The {'reasons were' if parts[1:] else 'reason was'} {joined(parts)}."


def _statistics(content: CystReport, cite: Citations) -> Iterator[str]:
    kind = content.kind
    if kind.has_cells:
        yield f"The values of single cells were averaged within each {kind.noun}."
    yield from comparison_sentences(content, content.cysts, kind.noun, cite)
    if content.phenotypes["phenotype"].isin(PHENOTYPES).any():
        yield "The shares of phenotypes were of the included cysts whose phenotype was known."
        if content.design.time:
            yield "They were counted at the last time that all conditions and most movies reached."
        yield from share_sentences(content, content.cysts, cite)
