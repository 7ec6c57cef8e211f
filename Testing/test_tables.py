import numpy as np
import openpyxl
import pytest

from oncomri import InputError
from oncomri.io.tables import read_table, write_table
from oncomri.tables import Table, from_rows, to_rows

CLEAN = "Subject,Volume (ml),f\n007,1234.5,0.125\nB 2,-3,\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv")


def assert_is_the_clean_table(table):
    assert table.labels(table.need("subject")) == ["007", "B 2"]
    np.testing.assert_array_equal(table.numbers(table.need("volume")), [1234.5, -3])
    np.testing.assert_array_equal(table.numbers(table.need("F")), [0.125, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Our cohort,,\nExported,2020-01-02\n\n" + CLEAN + ",,\nTotal,1231.5,\nVolumes are from T2.\n",
        'SUBJECT , "volume [ml]",F,\n"007","1,234.5",1.25E-1,\n\nB 2,−3,N/A,seen twice\n',
        "Subject;Volume;f\n007;1.234,5;,125\nSubject;Volume;f\nB 2;-3\n",
        ",Subject,Volume,f\n0,007,1 234.5,0.125\n1,B 2,-3,nan\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert_is_the_clean_table(read(tmp_path, text))


def test_a_workbook_reads_as_its_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["Subject", "Volume", "f"], ["007", 1234.5, "0,125"], ["B 2", -3]):
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    assert_is_the_clean_table(read_table(tmp_path / "t.xlsx"))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read_table(tmp_path / "t.xlsx")
    (tmp_path / "t.xlsx").write_text(CLEAN)
    with pytest.raises(InputError, match="not a workbook"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nid,x\na,1\nb,3 mm\n", r"t.csv, row 5, column 'x': '3 mm' is not a number"),
        ("id,x\na,12 5\n", "not a number"),
        ("id,x\na,1e999\n", "not a number"),
        ("id;x\na;1,234\nb;7\n", "row 2.*decimals or thousands"),
        ("id;x\na;1.234\nb;7,5\n", "row 2.*decimals or thousands"),
        ("id,x\na,1,5\nb,2,5\n", "row 2: there are more values"),
        ("id,x,x\na,1,2\n", "two columns named 'x'"),
        ("id,y\na,1\n", "no column 'x'"),
        ("1,2\n3,4\n", "no row of column names"),
        ("", "no row of column names"),
        ("id,x\n", "one or more rows"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table = read(tmp_path, text)
        table.numbers(table.need("x"))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, "utf-16")


def test_written_tables_come_back_exactly_and_hold_no_formula(tmp_path):
    names = ["=1+1", "-x", "'=kept", "@a", 'say "x";\ny', "plain, Müller"]
    values = np.random.default_rng(0).standard_normal(6) * 10.0 ** np.arange(-9, 9, 3)
    write_table(tmp_path / "t.csv", {"+name": names, "value": [*values[:5], np.nan]})
    table = read_table(tmp_path / "t.csv")
    assert table.texts("+name") == names
    np.testing.assert_array_equal(table.numbers("value"), [*values[:5], np.nan])
    lines = (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()
    assert not any(line.startswith(("=", "+", "-", "@")) for line in lines)


def test_labels_ignore_case_and_rows_and_columns_convert():
    assert Table({"id": ["Ab", " ab ", 3.0]}).labels("id") == ["Ab", "Ab", "3"]
    rows = [{"a": "x", "b": 1}, {"a": "y", "b": 2}]
    assert to_rows(from_rows(rows)) == rows


def test_one_name_typed_in_several_ways_is_one_label():
    names = ["Léon 1", "le\u0301on  1.", "Léon １", "2.0", "2"]
    assert Table({"Subject": names}).labels("Subject") == ["Léon 1"] * 3 + ["2"] * 2


def test_a_row_of_units_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("Subject,Volume,ADC\n,(ml),mm²/s\nA,1,2\nB,3,4\n", "utf-8")
    with pytest.raises(InputError, match="row 2 holds units"):
        read_table(tmp_path / "t.csv")


def test_a_last_subject_with_the_initials_sd_is_not_taken_for_a_total(tmp_path):
    rows = "Subject,Visit,ADC\nAB,1,5\nAB,2,6\nSD,1,7\nSD,2,8\n"
    for ending in ("", "Mean,,6.5\nSD,,1.3\n"):
        assert read(tmp_path, rows + ending)["Subject"] == ["AB", "AB", "SD", "SD"]


def test_a_workbook_keeps_the_leading_zeros_that_it_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Subject", "Count"], [7, 7], [None, 1], [1234, 2]):
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = "000"
    book.save(tmp_path / "codes.xlsx")
    table = read_table(tmp_path / "codes.xlsx")
    assert table.texts("Subject") == ["007", "", "1234"] and table.texts("Count") == ["7", "1", "2"]
