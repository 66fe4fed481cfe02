import gzip
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from calibrateam import InputError
from calibrateam.data import read_batches, read_table
from calibrateam.data.formats import _delimited, _limits, _parquet, _text

LOG = pl.DataFrame({"item": ["007", "b", "c"], "score": [1e-12, 0.1234567890123456, 1.0], "truth": ["NA", None, "ë"]})


def cells(table):
    return table.text("item").to_list(), table.numbers("score").tolist(), table.text("truth").to_list()


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def as_pandas():
    return pd.DataFrame(LOG.to_dict(as_series=False))


SAVERS = {
    "log.parquet": LOG.write_parquet,
    "parquet.dat": LOG.write_parquet,
    "log.jsonl": LOG.write_ndjson,
    "lines.json": LOG.write_ndjson,
    "log.json": LOG.write_json,
    "log [1].csv": LOG.write_csv,
    "log.jsonl.gz": lambda path: path.write_bytes(gzip.compress(LOG.write_ndjson().encode())),
    "wrapped.json": lambda path: path.write_text(json.dumps({"count": 3, "rows": LOG.to_dicts()}, indent=1), "utf-16"),
    "lists.json": lambda path: path.write_text(json.dumps(LOG.to_dict(as_series=False))),
    "nan.jsonl": lambda path: path.write_text("\r\n\r\n".join(map(json.dumps, as_pandas().to_dict("records")))),
    "columns.json": lambda path: path.write_text(json.dumps(as_pandas().to_dict())),
    "index.json": lambda path: path.write_text(json.dumps(as_pandas().to_dict("index"))),
    "split.json": lambda path: path.write_text(json.dumps(as_pandas().to_dict("split"))),
    "log.xlsx": lambda path: workbook(path, Notes=[["Read me"]], Log=[["Title"], [], LOG.columns, *LOG.rows()]),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_cells(tmp_path, name):
    SAVERS[name](tmp_path / name)
    table = read_table(str(tmp_path / name), "the log")
    assert table.columns == LOG.columns
    assert cells(table) == tuple(LOG.to_dict(as_series=False).values())
    assert [cells(batch)[0] for batch in read_batches(tmp_path / name, "the log", rows=2)] == [["007", "b"], ["c"]]


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_ids_in_the_index_of_pandas_json_are_kept(tmp_path, orient):
    as_pandas().set_index("item").to_json(tmp_path / "log.json", orient=orient)
    table = read_table(tmp_path / "log.json", "the log")
    assert (table.columns, table.text("index").to_list()) == (["index", "score", "truth"], ["007", "b", "c"])


def test_json_keeps_long_ids_mixed_types_and_late_keys(tmp_path):
    ids = [9007199254740993, 10**50 + 1, "a", 1.0, True]
    lines = [json.dumps({"item": item}) for item in ids] + ["", '{"item": "\\ud83d", "truth": 1}']
    for count in (1, 2, 5, 7):
        (tmp_path / "log.jsonl").write_text("\n".join(lines[:count]))
        table = read_table(tmp_path / "log.jsonl", "the log")
        assert table.text("item").to_list() == [str(ids[0]), str(ids[1]), "a", "1", "true", "\\ud83d"][:count]
    assert table.text("truth").to_list() == [None] * 5 + ["1"]
    assert "line 7" in str(table.error("wrong", "truth", 5))


@pytest.mark.parametrize("first", ["x", '{"a":null,"b":1}', ":null", "ends in \\"])
@pytest.mark.parametrize("key", ["truth", "a\\", 'a"'])
def test_a_late_key_is_kept_whatever_the_strings_hold(tmp_path, first, key):
    records = [{"item": first, "note": None}, {"item": "b", key: "y"}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert read_table(tmp_path / "log.jsonl", "the log").frame.rows() == [(first, None, None), ("b", None, "y")]


@pytest.mark.parametrize("odd", ['"87%"', "true", '"0.25"', "null", "3"])
def test_a_json_column_of_fractions_may_hold_other_values(tmp_path, odd):
    (tmp_path / "log.jsonl").write_text(f'{{"score": 0.5}}\n{{"score": {odd}}}\n')
    wanted = {'"87%"': 0.87, "true": 1, '"0.25"': 0.25, "null": np.nan, "3": 3}[odd]
    np.testing.assert_array_equal(read_table(tmp_path / "log.jsonl", "the log").numbers("score"), [0.5, wanted])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": ', "line 3, character 6: this is not valid JSON"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "line 2.*two values for 'a'"),
        ('{"a": 1}\n5\n', "line 2: '5' is not an object"),
        ('[\n{"a": 1},\n]', "line [23]"),
        ("[]", "no records"),
        ('{"cat": {"cat": 0, "dog": 1}, "dog": {"cat": 5, "dog": 0}}', "by rows or by columns"),
        ("[" * 100_000, "nested too deeply"),
        ('{"a": 1}\n{"a": ' + "[" * 100_000 + "]" * 100_000 + "}", "line 2.*nested too deeply"),
    ],
    ids=range(8),
)
def test_broken_json_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "log.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "log.json", "the log")


def test_a_workbook_has_its_own_row_numbers_and_dates(tmp_path):
    rows = [[], ["Title"], ["item", "when"], [1, datetime(2024, 2, 1)], [], [2.0, datetime(2024, 3, 1, 12, 30)]]
    table = read_table(workbook(tmp_path / "log.xlsx", Log=rows), "the log")
    assert table.text("item").to_list() == ["1", "2"]
    assert table.times("when").to_list() == [datetime(2024, 2, 1), datetime(2024, 3, 1, 12, 30)]
    assert [table.where(row)[:5] for row in range(2)] == ["row 4", "row 6"]


def test_two_tables_in_a_workbook_need_a_choice(tmp_path):
    path = workbook(tmp_path / "log.xlsx", Old=[["a", "b"], [1, 2]], New=[["a", "b"], [3, 4]])
    with pytest.raises(InputError, match=r"Name one, as in 'log.xlsx#Old'"):
        read_table(path, "the log")
    assert read_table(f"{path}#New", "the log").frame.rows() == [("3", "4")]
    with pytest.raises(InputError, match="The sheets are 'Old', 'New'"):
        read_table(f"{path}#Other", "the log")


def test_error_cells_in_a_workbook_are_reported(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["item", "truth"])
        sheet.write(1, 0, "a")
        sheet.write_formula(1, 1, "=NA()", None, "#N/A")
    assert "show an error" in read_table(tmp_path / "log.xlsx", "the log").notes[0]


def test_a_pattern_stacks_files_and_names_each_in_messages(tmp_path):
    (tmp_path / "part10.csv").write_text("score;item\n0,5;c\nbad;d\n")
    (tmp_path / "part2.csv").write_text("item,score\na,0.25\n")
    pl.DataFrame({"item": [2**60 + 1], "score": [0.75]}).write_parquet(tmp_path / "part3.parquet")
    table = read_table(tmp_path / "part*", "the log")
    assert table.text("item").to_list() == ["a", str(2**60 + 1), "c", "d"]
    assert table.take(slice(3)).numbers("score").tolist() == [0.25, 0.75, 0.5]
    with pytest.raises(InputError, match=r"part10.csv', column 'score', row 3"):
        table.numbers("score")
    (tmp_path / "part4.csv").write_text("item,risk\ne,0.1\n")
    with pytest.raises(InputError, match=r"part4.csv': the columns differ .* in 'risk', 'score'"):
        read_table(tmp_path / "part*", "the log")


def test_an_index_that_pandas_saves_as_a_range_is_a_column(tmp_path):
    described = {"index_columns": [{"kind": "range", "name": "id", "start": 5, "stop": 11, "step": 2}]}
    LOG.write_parquet(tmp_path / "log.parquet", metadata={"pandas": json.dumps(described)})
    assert read_table(tmp_path / "log.parquet", "the log").text("id").to_list() == ["5", "7", "9"]


def test_ids_that_polars_saves_in_128_bits_are_read(tmp_path):
    pl.DataFrame({"item": pl.Series([10**30, 1], dtype=pl.Int128)}).write_parquet(tmp_path / "log.parquet")
    assert read_table(tmp_path / "log.parquet", "the log").text("item").to_list() == [str(10**30), "1"]
    assert [len(batch) for batch in read_batches(tmp_path / "log.parquet", "the log", rows=1)] == [1, 1]


def test_a_vast_size_anywhere_in_a_parquet_file_gives_an_error_or_a_table(tmp_path):
    """Some of these make polars abort the process."""
    LOG.select("item").write_parquet(buffer := io.BytesIO(), compression="uncompressed", statistics=False)
    content, refused = buffer.getvalue(), 0
    footer_size = int.from_bytes(content[-8:-4], "little")
    sizes = b"\x80\x80\x80\x20", b"\x80\x80\x80\x80\x80\x40"  # 2**25 and 2**40, as Thrift writes them
    for place, vast in product(range(5, len(content) - 8), sizes):
        size = footer_size + (len(vast) - 1) * (place >= len(content) - 8 - footer_size)
        damaged = content[:place] + vast + content[place + 1 : -8] + size.to_bytes(4, "little") + b"PAR1"
        (tmp_path / "log.parquet").write_bytes(damaged)
        try:
            assert len(read_table(tmp_path / "log.parquet", "the log")) == len(LOG)
        except InputError:
            refused += 1
    assert refused > len(content) / 2


def test_a_folder_of_partitions_has_their_columns(tmp_path):
    for folder in ("site=007", "site=a%2Fb", "site=__HIVE_DEFAULT_PARTITION__", "_temporary"):
        (tmp_path / folder).mkdir()
        LOG.head(1).write_parquet(tmp_path / folder / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    sites = read_table(tmp_path, "the log").text("site")
    assert sites.sort().to_list() == [None, "007", "a/b"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "no such file"),
        ("absent/*.csv", "no file matches"),
        (["a.csv", "b.csv"], "use a pattern"),
        (np.zeros((2, 2)), "not as ndarray"),
        ("a\0b", "not the name of a file"),
        ("a" * 5000, "Cannot read"),
    ],
    ids=range(6),
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source, "the log")


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LOG.write_csv().encode()))))
    for _ in range(2):
        assert [len(batch) for batch in read_batches("-", "the log", rows=2)] == [2, 1]
    assert str(read_table("-", "the log").error("wrong", row=0)) == "In standard input, row 2: wrong"


def test_a_named_pipe_is_read_anew_each_time(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for item in "ab":
        writer = threading.Thread(target=pipe.write_text, args=[f"item,n\n{item},1\n"])
        writer.start()
        assert read_table(pipe, "the log").text("item").to_list() == [item]
        writer.join()


def test_a_polars_frame_is_not_copied():
    frame = pl.DataFrame({"score": np.linspace(0, 1, 100)})
    assert np.shares_memory(read_table(frame, "the log").numbers("score"), frame["score"].to_numpy())
    assert read_table(LOG.lazy(), "the log").frame.equals(LOG)


PANDAS = """
import sys
{block}
import numpy as np, pandas as pd
from calibrateam.data.log._reading import read_table
frame = pd.DataFrame({{
    "item": ["007", "NA"], "big": pd.array([2**60 + 1, None], "Int64"), "huge": [10**30, 1], "mixed": [1.0, "a"],
    "kind": pd.Categorical(["x", None]), "flag": pd.array([True, None], "boolean"), 3: np.float16([0.5, np.nan]),
    "lists": [[{{"a": np.float32(0.5)}}], None], "when": pd.to_datetime(["2024-01-31 21:00+01:00", None]),
}}).set_index("item")
table = read_table(frame, "the log")
print({{c: table.text(c).to_list() for c in table.columns[:-1]}}, table.times("when").to_list()[0])
"""


@pytest.mark.parametrize("block", ["", "sys.modules['pyarrow'] = None"])
def test_pandas_needs_no_pyarrow_and_a_named_index_is_a_column(block):
    printed = subprocess.check_output([sys.executable, "-c", PANDAS.format(block=block)], text=True)
    wanted = {
        "item": ["007", "NA"],
        "big": [str(2**60 + 1), None],
        "huge": [str(10**30), "1"],
        "mixed": ["1", "a"],
        "kind": ["x", None],
        "flag": ["true", None],
        "3": ["0.5", None],
        "lists": ['[{"a": 0.5}]', None],
    }
    assert printed.strip() == f"{wanted} 2024-01-31 20:00:00"


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet", "log*"])
@pytest.mark.parametrize("rows", [3, 1000])
def test_batches_have_the_cells_numbers_and_notes_of_the_whole(tmp_path, monkeypatch, name, rows):
    frame = pl.DataFrame(
        {"item": [f"a\n{i}" if i % 9 == 0 else str(i) for i in range(40)], "stake": ["1,250"] * 39 + ["2,5"]}
    ).with_columns(truth=pl.when(pl.int_range(40) > 36).then(pl.lit("x")))
    (tmp_path / "log.csv").write_text("Title\n" + frame.write_csv(separator=";").replace("\n20;", "\n\n20;"))
    lines = (json.dumps({key: value for key, value in row.items() if value}) for row in frame.to_dicts())
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    frame.write_parquet(tmp_path / "log.parquet", row_group_size=6)
    whole = read_table(tmp_path / name, "the log")
    monkeypatch.setattr(_text, "BLOCK_SIZE", 150)
    monkeypatch.setattr(_delimited, "_HEAD_SIZE", 100)
    monkeypatch.setattr(_parquet, "_PIECE_CELLS", 30)

    def everything(table):
        places = [table.where(row) for row in range(len(table))]
        return list(zip(table.text("item"), table.numbers("stake"), table.text("truth"), places, strict=True))

    batches = list(read_batches(tmp_path / name, "the log", rows=rows))
    assert [row for batch in batches for row in everything(batch)] == everything(whole)
    assert whole.numbers("stake")[:40].tolist() == [1.25] * 39 + [2.5]
    assert all(0 < len(batch) <= rows for batch in batches)
    assert batches[-1].notes == whole.notes


def test_a_header_alone_is_one_empty_batch(tmp_path):
    (tmp_path / "log.csv").write_text("item,score")
    assert [batch.frame.shape for batch in read_batches(tmp_path / "log.csv", "the log")] == [(0, 2)]


def repacked(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 40 * _limits.MB, "unpacks to more than 300 times"),
        (b'<c r="C2"', b'<c r="XFD1048576"', "spans 1,048,576 rows and 16,384 columns"),
        (b'uniqueCount="2"', b'uniqueCount="99999999999"', "claims more text"),
    ],
    ids=["padding", "far cell", "claimed strings"],
)
def test_a_small_workbook_cannot_fill_the_memory(tmp_path, old, new, message):
    path = workbook(tmp_path / "log.xlsx", Log=[["a", "b"], [1, 2]])
    repacked(path, lambda content: content.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_table(path, "the log")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: gzip.compress(b"a,b\n" + (b"1," + b"2" * 9999 + b"\n") * 5000), "unpacks to more than 300 times"),
        (lambda: b"a,b\n1,2\n1," + b"2" * 17 * _limits.MB, "line 3: the row is longer than 16 MB"),
        (lambda: b'a,b\n1,"' + (b"2" * 9999 + b"\n") * 3000, "line 2: the row is longer than 16 MB"),
        (lambda: b",".join(b"c%d" % i for i in range(20_001)), "more than 20,000 columns"),
        (lambda: b",".join(b"c%d" % i for i in range(5000)) + b"\n1,2" * 9000, "nearly all are empty"),
        (lambda: b"".join(b'{"c%d": 1}\n' % i for i in range(9000)), "nearly all are empty"),
    ],
    ids=["gzip", "line", "open quote", "columns", "short rows", "sparse keys"],
)
def test_limits_are_enforced(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content())
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "log", "the log")
