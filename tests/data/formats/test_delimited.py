import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrateam import InputError
from calibrateam.data import read_table
from calibrateam.data.formats import _delimited, _text

CLEAN = "item,score,truth\n007,0.87,NA\n12345678901234567890123,0.5,Zoë\nc,0.125,None\n"
TABS = CLEAN.replace(",", "\t")


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, "the log")

    return read


def indexed(corner):
    return "".join(f"{i},{line}\n" for i, line in zip([corner, 5, 2, 9], CLEAN.splitlines(), strict=True))


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": TABS,
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": TABS.encode("utf-16"),
    "utf-16 unmarked": TABS.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "title": "Review log, March\n\n" + CLEAN,
    "padded title": "Review log,,\nRows,3,\n,,\n" + CLEAN,
    "group names": "Ids,Model,Model\n" + CLEAN,
    "empty rows": CLEAN.replace("\nc", "\n,,\n  \n\nc") + ",,\n\n",
    "index": indexed(""),
    "index saved twice": indexed("Unnamed: 0"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": CLEAN.replace("NA\n", "NA,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("NA", ' "NA" '),
    "percent": CLEAN.replace("0.87", "87%").replace("0.125", "12.5 %"),
    "header again": CLEAN.replace("\nc", "\n\ufeffitem,score,truth\nc"),
    "copied column": "".join(f"{line},{line.split(',')[0]}\n" for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,1.495,\n",
    "code fence": f"```csv\n{CLEAN}```",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_an_ordinary_file_reads_as_the_clean_one(read, content):
    table = read(content)
    assert table.columns == ["item", "score", "truth"]
    assert table.text("item").to_list() == ["007", "12345678901234567890123", "c"]
    assert table.numbers("score").tolist() == [0.87, 0.5, 0.125]
    assert table.text("truth").to_list() == ["NA", "Zoë", "None"]


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title", "above the header"),
        ("empty rows", "Empty rows left out: 5, the first in row 4"),
        ("index", "Column 1 has no header"),
        ("windows-1252", "Windows-1252"),
        ("totals", "totals left out: 1, in row 5"),
        ("header again", "repeat the header"),
    ],
)
def test_what_is_dropped_or_assumed_is_said(read, name, note):
    assert read(CLEAN).notes == ()
    assert note in " ".join(read(SAME[name]).notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2\n\n1,2,5\n", "row 4: the header has 2 columns, but this row goes on with '5'"),
        ("a,b,\n1,2,\n1,2,5\n", "row 3: the header has 2 columns"),
        ("a,b,c\n1,2\n1,2,3,4\n", "row 3: the header has 3 columns"),
        ("a,b,c\n1,2,3\n4,5", "row 3: the file ends after 2"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "row 2: a quoted cell is not closed"),
        ('a,b\n1,x\n2,"y', "row 3: a quoted cell is not closed"),
        ('"a,b\n1,2\n', "quotation mark"),
        ("a,b,a\n1,2,3\n", "two columns are named 'a'"),
        ("a,b\n1,Привет\n".encode("cp1251"), "line 2: the text is neither"),
        ("a,b\n1,こんにちは\n".encode("shift-jis"), "line 2: the text is neither"),
        (CLEAN.encode("utf-16")[:-1], "starts as UTF-16"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off or damaged"),
        (gzip.compress(gzip.compress(CLEAN.encode())), "inside gzip"),
        ('// export\n{"a": 1}\n', "JSON below a comment"),
        ("<!DOCTYPE html>\n<p>Sign in", "web page"),
        (b"\x01\x02\x03\n", "not text"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_rows_have_the_numbers_that_a_spreadsheet_and_an_editor_show(read):
    table = read('Title\n\nitem,note\na,"two\nlines"\n\nb,x\n')
    assert table.rows.spots[1].tolist() == [4, 6]
    assert "column 'note', row 6 (line 7): wrong" in str(table.error("wrong", "note", 1))


def test_short_rows_are_filled_and_counted(read):
    table = read("item,score,truth\na,0.5,x\nb,0.5\nc,0.5")
    assert table.text("truth").to_list() == ["x", None, None]
    assert "too few cells, whose last columns were read as empty: 2, the first in row 3" in table.notes[0]


def test_stray_quotation_marks_swallow_no_rows(read):
    table = read('item,note\na,5" disk\nb,"Best" film\nc,3" disk\n')
    assert table.text("note").to_list() == ['5" disk', '"Best" film', '3" disk']
    assert read('item\tnote\na\t"open\nb\tx\n').text("note").to_list() == ['"open', "x"]


def test_lines_in_two_encodings_give_one_spelling(read):
    table = read("who,n\nZoë,1\n".encode() + "Zoë,2\n".encode("cp1252"))
    assert table.text("who").to_list() == ["Zoë", "Zoë"]


def test_windows_1252_that_happens_to_look_like_utf_8_further_on(read):
    assert read("who,n\n„groß“,1\n".encode("cp1252")).text("who").to_list() == ["„groß“"]


def test_a_late_line_in_another_alphabet_is_named(read):
    with pytest.raises(InputError, match="line 50002: the text is neither"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 50_000 + "1,Привет\n".encode("cp1251")))


def test_a_cell_may_be_longer_than_the_csv_module_allows(read):
    long = "x,\n" * csv.field_size_limit()
    assert read(f'item,note,n\na,"{long}",1\nb,y\n').frame["note"].to_list() == [long, "y"]


def test_one_column_with_decimal_commas_is_not_split(read):
    assert read("score\n0,5\n0,25\n0,1\n").numbers("score").tolist() == [0.5, 0.25, 0.1]


def test_classes_that_are_numbers_can_be_headers(read):
    assert read("Costs\n,truth,0,1\n0,0,0,5\n1,1,2,0\n").columns == ["truth", "0", "1"]


def test_an_item_called_total_is_kept(read):
    assert len(read("item\na\nTotal\n")) == 2
    assert read("item,score\na,0.5\nb,0.4\ntotal,0.3\n").text("item").to_list() == ["a", "b", "total"]


def test_a_header_that_is_a_pattern_to_polars_is_renamed(read):
    assert read("*,^a$\n1,2\n").frame.to_dicts() == [{"(*)": "1", "(^a$)": "2"}]


def test_text_that_looks_like_compression_is_text(read):
    assert read("item,n\nx^2,1\n").frame.rows() == [("x^2", "1")]


CELLS = st.text('ab ,;\t"\r\né', max_size=6)


@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=30),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(16, 200),
)
def test_cells_are_those_that_the_standard_library_wrote(tmp_path_factory, rows, separator, end, block):
    rows = [(str(index), *row) for index, row in enumerate(rows)]
    lines = []
    for row in [("item", "x", "y"), *rows]:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + end)
    path = tmp_path_factory.mktemp("cells") / "log.csv"
    path.write_bytes("".join(lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_text, "BLOCK_SIZE", block)
        patch.setattr(_delimited, "_HEAD_SIZE", 30)
        table = read_table(path, "the log")
    assert table.frame.fill_null("").rows() == rows
    assert table.rows.spots[1].tolist() == list(range(2, len(rows) + 2))


@given(
    st.lists(st.sampled_from(["a", ",", '"', '""', "\n", "\r", " ", 'a,"b"\n', '"x\ny",\r\n', "a,b\n"]), max_size=40)
)
def test_the_fast_parser_takes_only_what_the_careful_one_reads_alike(parts):
    block = "a,b\n" + "".join(parts) + "\n"
    parsed = _delimited._by_polars(block, ",", 2)
    if parsed is not None:
        careful = list(_delimited._records(block[: parsed.size], ",", final=True))
        assert parsed.frame.fill_null("").rows() == [tuple(cells) or ("", "") for cells, _, _ in careful]
        assert np.diff(parsed.lines).tolist() == [height for _, height, _ in careful]
