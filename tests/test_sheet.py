import openpyxl
import pytest

import cartocell_bmz as cc
from cartocell_bmz.batch.records import Planned
from cartocell_bmz.batch.samples import match_rows, row_settings
from cartocell_bmz.io.sheet import read_sheet

ROWS = [["a.tif", "+Dox 5 µM", "1.1"], ["b, c.tif", "NA", "1.10"], ["é.tif", "None", "01"]]


def sheet_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "s.csv").write_text(text, encoding=encoding, newline="")
    return read_sheet(tmp_path / "s.csv")


def values(sheet):
    return [[row.values[key] for key in ("file", "condition", "replicate")] for row in sheet.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_text_as_people_save_it(tmp_path, separator, encoding):
    lines = [
        ["My experiment"],
        [],
        [" File Name", "CONDITION ", "Replicate", ""],
        ROWS[0],
        ["", "", ""],
        *ROWS[1:],
    ]
    text = "\r\n".join(
        separator.join(f'"{c}"' if separator in c else c for c in line) for line in lines
    )
    assert values(sheet_of(tmp_path, text, encoding)) == ROWS


def test_a_workbook_with_numbers_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    page = book.create_sheet()
    for row in (["Notes"], ["file", "condition", "replicate"], ["a", "wt", 1], ["b", None, 1.1]):
        page.append(row)
    page.merge_cells("B3:B4")
    page["C4"].number_format = "0.00"
    book.save(tmp_path / "s.xlsx")
    assert values(read_sheet(tmp_path / "s.xlsx")) == [["a", "wt", "1"], ["b", "wt", "1.10"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,group\na,b", "'file' and 'condition'"),
        ("", "'file' and 'condition'"),
        ("file,condition\na,\nb,x", "'condition' on line 2"),
        ("file,condition,replicate\na,x,1\nb,x,", "'replicate' on line 3"),
        ("file,condition\na,Control\nb,control", "line 3.*letter case"),
        ("file,condition\na,0,5 mM", "line 2 has more values"),
        ("file,condition,Condition\na,x,y", "twice"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, cause):
    with pytest.raises(cc.CartoCellError, match=rf"s\.csv.*{cause}"):
        sheet_of(tmp_path, text)


IMAGES = [
    Planned(image="x_a", source="/raw/x/a.tif"),
    Planned(image="y_a", source="/raw/y/a.tif"),
    Planned(image="10d.1B.2", source="/raw/10d.1B.2.ome.tif"),
    Planned(image="m_s01", source="/raw/m.tif", position=1, position_name="Well A1"),
    Planned(image="m_s02", source="/raw/m.tif", position=2, position_name="Well A2"),
]


@pytest.mark.parametrize("position", ["2", "s02", "well a2"])
@pytest.mark.parametrize("name", ["10D.1b.2", "10d.1B.2.OME.TIF", "10d.1B.2.tif", "./raw/10d.1B.2"])
def test_rows_find_their_images(tmp_path, name, position):
    text = "file,position,condition\nD:\\old\\X\\a.tif,,1\ny_a,,2\n"
    text += f"{name},,3\nm,{position},5\nm.tif,,4"
    rows = match_rows(sheet_of(tmp_path, text), IMAGES)
    assert [rows[image.image].values["condition"] for image in IMAGES] == list("12345")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.tif,1", "could be any of /raw/x/a.tif, /raw/y/a.tif"),
        ("x/a,1\ny/a,1\ny/m,1\nraw/10d.1B.2,1", r"not among the inputs: y/m \(line 4\)"),
        ("x/a,1\nx_a,2", "lines 2 and 3"),
        ("x/a,1\nm,1\nq.tif,2", r"not among the inputs: q\.tif \(line 4\).*no row for: y_a, 10d"),
    ],
)
def test_rows_and_images_without_a_partner_are_listed(tmp_path, rows, cause):
    with pytest.raises(cc.CartoCellError, match=cause):
        match_rows(sheet_of(tmp_path, f"file,condition\n{rows}"), IMAGES)


def test_a_row_sets_voxel_size_and_channels(tmp_path):
    header = "file;condition;voxel z (um);voxel_y_um;voxel_x_um;channel\n"
    sheet = sheet_of(tmp_path, f"{header}a;x;0,7;.62;0.62 µm;1+3\nb;x;1;;;")
    settings = row_settings(sheet, sheet.rows[0])
    assert (settings["voxel_size"], settings["channel"]) == ((0.7, 0.62, 0.62), ("1", "3"))
    with pytest.raises(cc.CartoCellError, match="line 3"):
        row_settings(sheet, sheet.rows[1])
