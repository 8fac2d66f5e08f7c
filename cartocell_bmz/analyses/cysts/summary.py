"""From the records of cysts to their tables, tests, figures and page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from cartocell_bmz.analyses.acquisition import unrecorded_settings, with_confounders
from cartocell_bmz.analyses.chapters.common import ComparedExperiment
from cartocell_bmz.analyses.chapters.table import chapters_of
from cartocell_bmz.analyses.cysts.channel_numbers import ExperimentChannels
from cartocell_bmz.analyses.cysts.confounders import possible_confounders, unequal_networks
from cartocell_bmz.analyses.cysts.monolayer_sides import check_monolayer_sides
from cartocell_bmz.analyses.cysts.plan import plan_cyst_study
from cartocell_bmz.analyses.cysts.positive_cells import call_positive_cells
from cartocell_bmz.analyses.cysts.record import CystFolder, CystRecord, CystResult, CystRun
from cartocell_bmz.analyses.cysts.tables import (
    build_tables,
    of_own_cyst,
)
from cartocell_bmz.analyses.cysts.tracks import (
    counted_rows,
    last_rows,
    specimens,
    with_phenotypes_counted_once,
)
from cartocell_bmz.analyses.experiment import check_records_fit, methods_of
from cartocell_bmz.batch.analysis import Summary
from cartocell_bmz.batch.local import SpareProcesses
from cartocell_bmz.core.columns.whole_cysts import WHOLE
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.measure.status import exclusion_reasons
from cartocell_bmz.report.cautions import (
    find_cautions,
    gradients_with_assumed_top,
    mixed_kinds,
    mixed_scutoid_rules,
    options_without_cells,
    sheet_cautions,
    unequal_layers,
)
from cartocell_bmz.report.content import CystReport, DrawnFigures
from cartocell_bmz.report.kinds import (
    CYSTS,
    MONOLAYERS,
    MONOLAYERS_OF_NUCLEI,
    TERRITORIES,
    WHOLE_CYSTS,
    WHOLE_CYSTS_OF_NUCLEI,
    Kind,
)
from cartocell_bmz.report.labels import Labels
from cartocell_bmz.report.marker_cautions import marker_cautions
from cartocell_bmz.report.pictures.overlay import turn_overlay
from cartocell_bmz.results.folder import METHODS_FILE
from cartocell_bmz.results.report_files import ReportFiles
from cartocell_bmz.stats.exclusions import without_undefined_features
from cartocell_bmz.stats.experiment import default_features, run_tests
from cartocell_bmz.stats.inference import TOO_FEW_NOTE
from cartocell_bmz.stats.means import means_table
from cartocell_bmz.stats.mixing import WAY
from cartocell_bmz.study.movies import Movies
from cartocell_bmz.study.plan import Study


def summarise_cysts(folder: CystFolder, run: CystRun) -> Summary:
    """Make the tables and the tests of a folder whose corrections have been applied."""
    settings = run.settings
    records = [record.without_measurements() for record in folder.records(run)]
    results = {record.image: record.result for record in records if record.result}
    channels = ExperimentChannels.of({image: r.channel_names for image, r in results.items()})
    labels = Labels(channels.names)
    kinds = {record.image: _kind_of(record) for record in records if record.result}
    kind = Kind.of_all(kinds.values())
    has_nuclei = any(record.settings.has_nuclei or "nuclei" in record.files for record in records)
    plan = plan_cyst_study(run, channels, has_nuclei=has_nuclei)
    study = plan.study
    check_monolayer_sides(records, run)
    check_records_fit(records, run, study)
    movies = Movies.of(run.images, study.rows)
    built = build_tables(records, folder.records(run), study, settings, channels, movies)
    tables = built.by_name
    with_layers = [image for image, own in kinds.items() if own.has_layers]
    tables["cysts"].loc[~tables["cysts"]["image"].isin(with_layers), "is_one_layer"] = 0
    by_replicate = study.design.unit_name != "well"
    thresholds = study.design.in_order(
        call_positive_cells(tables, plan.markers, labels, by_replicate=by_replicate), "replicate"
    )
    tables["thresholds"] = thresholds.sort_values("channel", kind="stable", ignore_index=True)

    images, cysts, cells = (study.for_comparing(tables[n]) for n in ("images", "cysts", "cells"))
    acquisition = tables["acquisition"]
    cysts = cysts.join(built.filmed)
    is_field = cysts["image"].isin([image for image, own in kinds.items() if not own.is_round])
    cysts, confounders = with_confounders(
        cysts.assign(
            specimen=specimens(cysts),
            stands_for_cyst=cysts.index.isin(last_rows(cysts).index),
            left_out_for=exclusion_reasons(cysts, settings.keep),
            all_lumens_um3=cysts["lumen_volume_um3"].fillna(0),
            cells_in_view=cysts["cell_count"],
            # How many cells a field has depends on the microscope.
            cell_count=cysts["cell_count"].mask(is_field),
            **{WAY: cysts["image"].map({image: own.name for image, own in kinds.items()})},
        ),
        possible_confounders(images, acquisition, cysts, plan.markers, labels),
        settings.ignore_difference,
    )
    cysts = without_undefined_features(cysts)
    cells = without_undefined_features(cells, "cyst_")
    for name in ("shape_class", "phenotype"):
        cells[name] = of_own_cyst(cells, cysts, cysts[name])
    features = default_features(cysts, plan.mapped, _nuclear_stains(results, channels))
    if kind != CYSTS:
        # The other kinds lack many features by their nature, which needs no row to say so.
        features = [name for name in features if name not in cysts or cysts[name].notna().any()]
    design = replace(study.design, features=features, confounders=confounders)
    if not kind.has_cells:
        design = replace(design, primary=_of_whole_cysts(design.primary))
    cysts, design, tables["phenotypes"] = with_phenotypes_counted_once(cysts, design)
    too_few = TOO_FEW_NOTE.replace("cyst", kind.noun).replace("culture", design.unit_name)
    tables["tests"] = run_tests(cysts, design, cells).replace(
        {
            "unit": {"cyst": kind.noun},
            "note": {TOO_FEW_NOTE: too_few},
        }
    )
    tables["means"] = means_table(cysts, design)

    chapters = chapters_of(
        ComparedExperiment(
            noun=kind.noun,
            specimens=cysts,
            images=images,
            tests=tables["tests"],
            design=design,
            study=study,
            settings=settings,
            labels=labels,
            asked_features=[*design.primary, *(f"mean_{name}" for name in plan.mapped)],
        )
    )
    for chapter in chapters:
        tables |= chapter.tables

    once = counted_rows(cysts, design, by_level=True)
    counted = once.assign(reason=once["left_out_for"])
    # Debris is no cyst, and the images that are suspect have cautions of their own.
    counted = counted[~counted["reason"].isin([CystFlag.TOO_FEW_CELLS, *built.suspects])]
    stains = acquisition.assign(stain=[labels.channel(n) for n in acquisition["channel"]])
    methods = methods_of(run, records)
    cautions = [
        *sheet_cautions(images, cysts, built.notes),
        *gradients_with_assumed_top(images, tables["tests"]),
        *options_without_cells(kind, are_given=bool(plan.markers or plan.mapped)),
        *mixed_kinds(kinds, tables["tests"]),
        *find_cautions(
            images,
            counted,
            f"{kind.noun}s",
            tables["tests"],
            stains,
            design,
            built.suspects,
            built.notes,
        ),
        *marker_cautions(
            tables["thresholds"], cells if by_replicate else cells.drop(columns="replicate"), labels
        ),
        *unequal_networks(results, images),
        *unequal_layers(once[once["image"].isin(with_layers)], design, kind),
        *(caution for chapter in chapters for caution in chapter.cautions),
        *movies.cautions,
        *study.cautions,
        *unrecorded_settings(results.values()),
        *mixed_scutoid_rules(methods.versions),
    ]
    report = CystReport(
        title=folder.path.resolve().name,
        images=tables["images"],
        cysts=cysts,
        cells=cells,
        tests=tables["tests"],
        left_out=tables["left_out"],
        phenotypes=tables["phenotypes"],
        thresholds=tables["thresholds"],
        cell_examples={
            (image, example.cell, channels.numbers[image][place - 1]): example
            for image, result in results.items()
            for place, examples in result.cell_examples.items()
            for example in examples
        },
        kinds=kinds,
        labels=labels,
        chapters=chapters,
        acquisition=acquisition,
        cautions=cautions,
        notes=built.notes,
        views={
            (image, number): view
            for image, result in results.items()
            for number, view in enumerate(result.views, start=1)
        },
        field_pictures={image: r.field_picture for image, r in results.items() if r.field_picture},
        design=design,
        mapped=plan.mapped,
        split_by=plan.split_by,
        methods=methods,
    )
    write_pages = partial(_write_pages, report, study, folder)
    return Summary(tables, built.notes, cautions, write_pages, partial(_draw_figures, report))


def _kind_of(record: CystRecord) -> Kind:
    result = record.require_result()
    if result.measured_as == WHOLE:
        return WHOLE_CYSTS_OF_NUCLEI if record.settings.nuclei_only else WHOLE_CYSTS
    if record.settings.monolayer:
        return MONOLAYERS_OF_NUCLEI if result.cells_are_territories else MONOLAYERS
    return TERRITORIES if result.cells_are_territories else CYSTS


def _of_whole_cysts(features: Sequence[str]) -> list[str]:
    """Take a channel's intensity in the tissue for that in the cells, which its name stands for."""
    renamed = (re.sub(r"^mean_(ch\d+)_mean_", r"\1_tissue_", name) for name in features)
    return list(dict.fromkeys(renamed))


def _nuclear_stains(results: Mapping[str, CystResult], channels: ExperimentChannels) -> set[int]:
    """Give the channels that show nuclei, unless some image has another stain in them."""
    nuclear: set[int] = set()
    others: set[int] = set()
    for image, result in results.items():
        if result.nuclear_channel:
            for place, number in enumerate(channels.numbers[image], start=1):
                (nuclear if place == result.nuclear_channel else others).add(number)
    return nuclear - others


def _draw_figures(report: CystReport) -> DrawnFigures:
    # The tables alone need no matplotlib, which is slow to import.
    from cartocell_bmz.report.plots.figures import draw_figures

    return draw_figures(report)


def _write_pages(
    report: CystReport, study: Study, folder: CystFolder, files: ReportFiles, spare: SpareProcesses
) -> None:
    from cartocell_bmz.report.methods import write_methods
    from cartocell_bmz.report.pages.cysts import render_cyst_report
    from cartocell_bmz.report.plots.figures import draw_plots, maps_of
    from cartocell_bmz.report.plots.files import save_figures

    analysed = report.images[report.images["status"] == "ok"]
    for image, top in zip(analysed["image"], analysed["top"], strict=True):
        for own in (folder, folder.corrected):
            turn_overlay(own.image_file("overlay", image), top)
    figures = save_figures(
        partial(draw_plots, report),
        files,
        study.with_wells_and_times,
        maps_of(report),
        spare.share_out,
    )
    write_bytes(folder.path / METHODS_FILE, write_methods(report).as_text().encode())
    write_bytes(folder.report_page, render_cyst_report(report, figures, folder.figures).encode())
