"""Plate maps in the forms that people draw, and those that must be refused."""

import io

import openpyxl
import pandas as pd
import pytest

from cartocell_bmz.core.errors import UsageError
from cartocell_bmz.io.sheets.sample_sheet import Sheet, read_sheet
from cartocell_bmz.results.records import Run
from cartocell_bmz.results.saved_settings import with_saved_settings
from cartocell_bmz.settings.runs import Settings
from cartocell_bmz.settings.sections import ComparingSettings
from cartocell_bmz.stats.design import WELL
from cartocell_bmz.study.images import PlannedImage
from cartocell_bmz.study.plan import plan_study
from cartocell_bmz.study.plate_map import sheet_from_plate_map
from cartocell_bmz.study.sheet_rows import match_rows

WELLS = ("B02", "B03", "C02", "C03")
COMPOUNDS = "compound,2,3\nB,DMSO,drug\nC,DMSO,drug\n"
DOSES = "dose,2,3\nB,0,1\nC,0,2\n"
EXPECTED = {"B02": ("DMSO", "0"), "B03": ("drug", "1"), "C02": ("DMSO", "0"), "C03": ("drug", "2")}


def imaged(plates=("one",), wells=WELLS):
    return [
        PlannedImage(image=f"{plate}_{well}_{n}", source=plate, plate=plate, well=well, field=n)
        for plate in plates
        for well in wells
        for n in (1, 2)
    ]


def saved(folder, content, merged=()):
    """Save a text as CSV, or a dictionary of texts as worksheets."""
    if isinstance(content, str):
        (folder / "map.csv").write_text(content, "utf-8")
        return folder / "map.csv"
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, text in content.items():
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append(
                [int(cell) if cell.isdigit() else cell or None for cell in line.split(",")]
            )
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(folder / "map.xlsx")
    return folder / "map.xlsx"


def study_of(folder, content, images=None, **options):
    images = images or imaged()
    settings = ComparingSettings(**options)
    sheet = sheet_from_plate_map(saved(folder, content), images, settings.grouping_columns)
    # A later `report` may have only the stored copy.
    return plan_study(settings, Sheet.model_validate_json(sheet.model_dump_json()), images, ())


def by_well(study, column="condition"):
    return {tuple(row.well): row.values[column] for row in study.rows.values()}


@pytest.mark.parametrize(
    "content",
    [
        f"{COMPOUNDS}\n{DOSES}",
        f"Screen of March,\nWells,96\n\n{COMPOUNDS}{DOSES}\nMade by Ana,\n",
        f"{COMPOUNDS}\n{DOSES}".replace(",", ";"),
        "compound,2,3,,dose,2,3\nB,DMSO,drug,,B,0,1\nC,DMSO,drug,,C,0,2\n",
        "compound,2,3,dose,2,3\nB,DMSO,drug,B,0,1\nC,DMSO,drug,C,0,2\n",
        "compound,2,,3\nB,DMSO,,drug\nC,DMSO,,drug\n\ndose,2,,3\nB,0,,1\nC,0,,2\n",
        "compound,03,02\nc,drug,DMSO\nb,drug,DMSO\n" + DOSES,
        "compound,1,2,3,4\nA,,,,\nB,,DMSO,drug,,B\nC,,DMSO,drug\n" + DOSES,
        "compound,B,C\n2,DMSO,DMSO\n3,drug,drug\ndose,B,C\n2,0,0\n3,1,2\n",
        "Compound\n,2,3\nB,DMSO,drug\nC,DMSO,drug\nDose\n,2,3\nB,0,1\nC,0,2\n",
        "Well ID,Compound,Dose\nb2,DMSO,0\nB03,drug,1\nC2,DMSO,0\nC3,drug,2\nD4,,\n",
        "row,col,compound,dose\n2,2,DMSO,0\nB,3,drug,1\nC,2,DMSO,0\n3,3,drug,2\n",
        {"Sheet1": COMPOUNDS, "Sheet2": DOSES, "Protocol": "Fix for 20 min"},
        {"compound": COMPOUNDS.replace("compound", ""), "dose": DOSES.replace("dose", "Row")},
    ],
)
def test_every_form_says_the_same(tmp_path, content):
    sheet = sheet_from_plate_map(saved(tmp_path, content), imaged())
    read = {row.well.well: (row.values["condition"], row.values["dose"]) for row in sheet.rows}
    assert read == EXPECTED


def test_a_merged_cell_fills_all_its_wells(tmp_path):
    path = saved(tmp_path, {"map": "\n,,siRNA,2,3\n,,B,ctrl,\n,,C,Cdc42,"}, ["D3:E3", "D4:E4"])
    sheet = sheet_from_plate_map(path, imaged())
    assert [row.values["condition"] for row in sheet.rows] == ["ctrl", "ctrl", "Cdc42", "Cdc42"]
    assert sheet.cell_of(sheet.rows[3], "condition").endswith("'map', cell E4 (well C03)")


def test_a_unit_that_only_the_cell_format_shows_is_kept(tmp_path):
    path = saved(tmp_path, {"a": COMPOUNDS, "b": "dose,2,3\nB,0,300\nC,0,2"})
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()))
    book["b"]["B2"] = 0.001
    for cell, shown in {"B2": "0.0%", "C2": '0 "nM"', "C3": 'General\\ "µM"'}.items():
        book["b"][cell].number_format = shown
    book.save(path)
    doses = [row.values["dose"] for row in sheet_from_plate_map(path, imaged()).rows]
    assert doses == ["0.1%", "300 nM", "0", "2 µM"]


SWAPPED = "compound,2,3\nB,drug,DMSO\nC,drug,DMSO\n"
PLATES = ("plate_01__2026-03-02", "screen_plate2_March")


@pytest.mark.parametrize(
    "content",
    [
        {"Plate 2": SWAPPED, "Plate 1": COMPOUNDS},
        {"plate1 compound": COMPOUNDS, "plate2 compound": SWAPPED},
        f"Plate 2,\n{SWAPPED}\nPlate 1,\n{COMPOUNDS}",
        SWAPPED.replace("compound", "Plate 2") + COMPOUNDS.replace("compound", "Plate 1"),
        "plate,well,compound\n1,B2,DMSO\n1,C2,DMSO\n1,B3,drug\n1,C3,drug\n"
        "2,B2,drug\n2,C2,drug\n2,B3,DMSO\n2,C3,DMSO\n",
    ],
)
def test_each_plate_may_have_a_map_of_its_own(tmp_path, content):
    study = study_of(tmp_path, content, imaged(PLATES))
    controls = {well for well, name in by_well(study).items() if name == "DMSO"}
    assert controls == {(PLATES[n], f"{row}0{2 + n}") for n in (0, 1) for row in "BC"}


def test_the_unit_is_the_plate_unless_the_map_names_it_or_there_is_only_one(tmp_path):
    several = study_of(tmp_path, COMPOUNDS, imaged(PLATES))
    assert (several.design.unit_name, several.design.unpaired) == ("plate", False)
    assert all(name == plate for (plate, _), name in by_well(several, "replicate").items())
    one = study_of(tmp_path, COMPOUNDS)
    assert (one.design.unit_name, one.design.unpaired) == ("well", True)
    assert list(by_well(one, "replicate").values()) == list(WELLS)
    named = study_of(tmp_path, COMPOUNDS + "Experiment,2,3\nB,1,1\nC,2,2\n")
    assert (named.design.unit_name, named.design.unpaired) == ("culture", False)
    assert list(by_well(named, "replicate").values()) == ["1", "1", "2", "2"]
    assert one.cautions == several.cautions == named.cautions == []


def test_two_measurements_of_one_harmony_plate_are_not_taken_for_two_plates(tmp_path):
    def measurements(*names):
        folders = "{}__2024-05-0{}T10_00_00-Measurement 1"
        return imaged([folders.format(name, day) for day, name in enumerate(names, start=1)])

    assert study_of(tmp_path, COMPOUNDS, measurements("P1", "P10")).design.unit_name == "plate"
    twice = measurements("P1", "P10", "P1")
    with pytest.raises(UsageError, match=r"may be one plate, P1, .* Add `replicate`"):
        study_of(tmp_path, COMPOUNDS, twice)
    named = study_of(tmp_path, COMPOUNDS + "Replicate,2,3\nB,1,1\nC,1,1\n", twice)
    assert set(by_well(named, "replicate").values()) == {"1"}


def test_doses_are_not_pooled_though_no_option_names_them(tmp_path):
    content = COMPOUNDS + "Dose (µM),2,3\nB,,1\nC,,2\n"
    study = study_of(tmp_path, content)
    assert study.design.orders["condition"] == ["DMSO", "drug 1 µM", "drug 2 µM"]
    assert study.design.control == "DMSO"
    assert study_of(tmp_path, content, dose="none").design.orders["condition"] == ["DMSO", "drug"]
    with pytest.raises(UsageError, match=r"worksheet 'doses', cell C3 \(well C03\)"):
        study_of(tmp_path, {"a": COMPOUNDS, "doses": "dose,2,3\nB,0,1\nC,0,2o"}, dose="dose")


def test_empty_wells_have_no_row_and_are_remembered(tmp_path):
    study = study_of(tmp_path, "compound,2,3\nB,DMSO,drug\nC,Empty,\n" + DOSES)
    assert list(by_well(study)) == [("one", "B02"), ("one", "B03")]
    assert study.plates.empty_wells == [("one", "C02"), ("one", "C03")]
    assert study.plates.wells_with_only_a_dose == [("one", "C03")]


@pytest.mark.parametrize(
    "content",
    [COMPOUNDS + "control,2,3\nB,neg,Positive\nC,neg,\n", ",2,3\nB,Neg ctrl,pos\nC,Neg ctrl,x\n"],
)
def test_controls_are_named_by_a_variable_or_by_the_condition(tmp_path, content):
    study = study_of(tmp_path, content)
    sides = {image[4:7]: side for image, side in study.plates.controls.items()}
    assert sides == {"B02": "negative", "C02": "negative", "B03": "positive"}
    assert study.design.control == by_well(study)["one", "B02"]
    assert study.cautions == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COMPOUNDS.replace("2,3", "3,4"), "no image: B04, C04. .* imaged wells: B02, C02"),
        ("compound,2,3,4\nB,,DMSO,drug\nC,,DMSO,drug\n", "no image: B04, C04. .* empty: B02, C02"),
        ("well,condition\nB2,a\nB3,b\nC2,a\n", "imaged wells: C03"),
        (COMPOUNDS + "dose,2,3\nB,0,1\n", "no 'dose' for these imaged wells: C02, C03"),
        ("well,condition\nB2,a\nB02,b\n", r"line 3 \(well B02\) has 'b' .* line 2"),
        ("well,condition\nB2,a\nB3:C3,b\n", "line 3: 'B3:C3' is not a well"),
        (COMPOUNDS + "dose,2,3\nB,0,0,3\nC,0,1\n", "line 5 has more values"),
        (COMPOUNDS + "dose,2,3,4\nB,0,0,3,\nC,0,1,\n", "line 5 has more values"),
        ("2,3\nB,DMSO,drug\nC,DMSO,drug\n", "has no plate map"),
        (COMPOUNDS + "B,0,1\nC,0,2\n", "well B02.* twice"),
        (COMPOUNDS + "dose,\nB,0,1\nC,0,2\n", "line 5: the row 'B' belongs to no grid"),
        ("compound,2,3\nB,DMSO,drug\n,0,1\nC,DMSO,drug\n", "line 3 lies within a grid"),
        ("compound,2,3\nB,DMSO,drug\n,1,2\nC,DMSO,drug\n", "line 3 lies within a grid"),
        ("compound,2,3\nB,DMSO,drug\nC,dmso,drug\n", r"\(well C02\): .* differs from 'DMSO'"),
        (COMPOUNDS + "replicate,2,3\nB,1,1\nC,2,\n", "fill in 'replicate' for C03"),
        (COMPOUNDS + SWAPPED.replace("compound", "genotype"), "not clear which .* is compared"),
        (COMPOUNDS + DOSES.replace("dose", ""), "line 5 .* a grid with no name"),
        ({"March": COMPOUNDS, "April": SWAPPED}, "The images' plates are: one"),
    ],
)
def test_a_map_that_is_unclear_or_does_not_fit_is_refused(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        study_of(tmp_path, content)


def test_a_plate_with_no_map_is_listed_but_a_well_that_one_plate_lacks_is_no_fault(tmp_path):
    with pytest.raises(UsageError, match=f"B02, B03, C02, C03 of {PLATES[1]}"):
        study_of(tmp_path, {"Plate 1": COMPOUNDS}, imaged(PLATES))
    assert len(by_well(study_of(tmp_path, COMPOUNDS, imaged(PLATES)[:-2]))) == 7


def test_a_map_of_a_partly_imaged_plate_serves_and_the_other_wells_are_listed(tmp_path, caplog):
    study = study_of(tmp_path, COMPOUNDS, imaged(wells=WELLS[:2]))
    assert by_well(study) == {("one", "B02"): "DMSO", ("one", "B03"): "drug"}
    assert [well for _, well in study.plates.wells_with_no_image] == ["C02", "C03"]
    assert "wells that have no image: C02, C03" in caplog.text


@pytest.mark.parametrize("is_stacked", [False, True])
def test_the_grids_of_a_plate_that_is_not_imaged_yet_are_not_used(tmp_path, is_stacked):
    grids = {"Plate 1": COMPOUNDS.replace("C,DMSO", "C,"), "Plate 2": SWAPPED}
    content = "\n".join(f"{name}\n{text}" for name, text in grids.items()) if is_stacked else grids
    study = study_of(tmp_path, content, imaged(["plate1"]))
    assert list(by_well(study).values()) == ["DMSO", "drug", "drug"]
    assert {plate for plate, _ in study.plates.wells_with_no_image} == {"Plate 2"}


def test_images_of_no_well_are_listed(tmp_path):
    with pytest.raises(UsageError, match="name none: loose"):
        study_of(tmp_path, COMPOUNDS, [*imaged(), PlannedImage(image="loose", source="loose")])


def test_a_sheet_takes_the_compound_as_its_condition_only_for_want_of_another(tmp_path):
    alone = read_sheet(saved(tmp_path, "file,compound\na,x\n"))
    beside = read_sheet(saved(tmp_path, "file,compound,genotype\na,x,y\n"))
    assert [sheet.rows[0].values["condition"] for sheet in (alone, beside)] == ["x", "y"]


def test_a_sheets_own_well_keeps_its_values_and_is_not_what_cysts_are_averaged_by(tmp_path):
    sheet = read_sheet(saved(tmp_path, "file,condition,well\na,x,left\nb,x,left\n"))
    table = pd.DataFrame({"image": ["a", "b"], "condition": ""})

    def compared(**position):
        images = [PlannedImage(image=name, source=f"{name}.tif", **position) for name in "ab"]
        study = plan_study(ComparingSettings(), sheet, images, ["plate", "well", "field"])
        return study.for_comparing(study.with_wells_and_times(study.with_sheet_columns(table)))

    assert list(compared()) == ["image", "condition", "well"]
    on_a_plate = compared(plate="p", well="B02", field=1).iloc[0]
    assert list(on_a_plate[["plate", "well", "field", WELL]]) == ["p", "left", 1, "p/B02"]


def test_a_later_run_reads_the_map_again_and_falls_back_on_its_copy(tmp_path):
    path, images = saved(tmp_path, COMPOUNDS), imaged()
    settings, sheet = with_saved_settings(Settings(plate_map=path), None, images)
    run = Run[Settings](
        analysis="measure", settings=settings, models=[], sheet=sheet, images=images
    )

    def conditions(images, **given):
        _, sheet = with_saved_settings(Settings(**given), run, images)
        return sheet and [row.values["condition"] for row in match_rows(sheet, images).values()]

    saved(tmp_path, SWAPPED)
    assert conditions(images[:4]) == ["drug", "drug", "DMSO", "DMSO"]
    path.unlink()
    assert conditions(images[:4]) == ["DMSO", "DMSO", "drug", "drug"]
    assert conditions(images, plate_map="") is None
    with pytest.raises(UsageError, match=r"D04 of one.* another with --plate-map"):
        conditions(imaged(wells=[*WELLS, "D04"]))
