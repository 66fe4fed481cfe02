import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from calibrateam import InputError
from calibrateam.data import check_output_path, read_table, table_writer, write_table

SUFFIXES = [".csv", ".tsv", ".jsonl", ".parquet"]
FRAME = pl.DataFrame({"item": ["007", "=1+1", "ë"], "gain": [-0.5, 1e-300, 0.1 + 0.2], "label": ["NA", None, "-1"]})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_table_comes_back_as_it_was_written_whole_or_in_batches(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"whole{suffix}")
    with table_writer(tmp_path / "new" / f"batches{suffix}") as writer:
        for batch in (FRAME.clear(), FRAME[:2], FRAME[2:]):
            writer.write(batch)
    for path in (tmp_path / f"whole{suffix}", tmp_path / "new" / f"batches{suffix}"):
        table = read_table(path, "the output")
        assert table.frame.select("item", "label").equals(FRAME.select("item", "label"))
        np.testing.assert_array_equal(table.numbers("gain"), FRAME["gain"])


def test_parquet_batches_may_differ_in_type_or_be_empty(tmp_path):
    with table_writer(tmp_path / "out.parquet") as writer:
        writer.write(pl.DataFrame({"item": [1], "label": [None]}))
        writer.write(pl.DataFrame({"item": ["a"], "label": [2]}))
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [("1", None), ("a", 2)]
    with table_writer(tmp_path / "out.parquet") as writer:
        writer.write(FRAME.clear())
    assert pl.read_parquet(tmp_path / "out.parquet").schema == FRAME.schema


@given(st.lists(st.text("=+-@' \t\r\n;,\"1a\uff1d", min_size=1, max_size=7), min_size=1), st.sampled_from(",\t"))
@example(["=1+1", "'=1", "''-a", "-5", "'-5", "a;=1", "a;'=1", "\t=1", " =1", "-1+1", "it's"], ",")
def test_no_text_can_start_a_formula_and_every_id_comes_back(tmp_path_factory, ids, separator):
    path = tmp_path_factory.mktemp("out") / ("out.csv" if separator == "," else "out.tsv")
    frame = pl.DataFrame({"item": ids, "@risk": -1.5}).with_columns(kind=pl.col("item").cast(pl.Categorical))
    write_table(frame, path)
    for opened_with in {separator, ";", "\t"}:
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.reader(file, delimiter=opened_with):
                for cell in row:
                    is_number = re.match(r"-[\d.]+($|[,\t])", cell)
                    assert is_number or not cell.lstrip(" ").startswith(("=", "+", "-", "@", "\uff1d"))
    table = read_table(path, "the output")
    assert table.frame.rows() == [(item, "-1.5", item) for item in ids]
    assert table.columns == frame.columns


def test_a_dash_is_csv_on_standard_output_and_only_if_whole(capfd):
    write_table(FRAME, "-")
    assert capfd.readouterr().out == "item,gain,label\n007,-0.5,NA\n'=1+1,1e-300,\në,0.30000000000000004,-1\n"
    with pytest.raises(ValueError, match="A batch has the columns"), table_writer("-") as writer:  # noqa: PT012
        writer.write(FRAME)
        writer.write(FRAME.drop("gain"))
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xlsx", "which format"),
        ("out", "which format"),
        ("dir.csv", "not a regular"),
        ("file/a.csv", "not a folder"),
    ],
)
def test_a_bad_output_path_is_refused_beforehand(tmp_path, name, message):
    (tmp_path / "dir.csv").mkdir()
    (tmp_path / "file").touch()
    check_output_path(tmp_path / "new" / "OUT.CSV")
    with pytest.raises(InputError, match=message):
        check_output_path(tmp_path / name)


WRITER = """
import resource, sys, contextlib, numpy as np, polars as pl
from calibrateam import InputError
from calibrateam.data.formats._writing import table_writer, write_table
frame = pl.DataFrame({"x": np.random.default_rng(0).random(100_000)})
"""


def old_outputs(folder):
    paths = [folder / f"out{suffix}" for suffix in SUFFIXES]
    for path in paths:
        path.write_text("old")
    return paths


def test_a_kill_leaves_the_old_output_whole(tmp_path):
    paths = old_outputs(tmp_path)
    script = """
with contextlib.ExitStack() as stack:
    for path in sys.argv[1:]:
        stack.enter_context(table_writer(path)).write(frame)
    print("midway", flush=True)
    input()
"""
    command = [sys.executable, "-c", WRITER + script, *paths]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "midway\n"
        process.kill()
    assert [path.read_text() for path in paths] == ["old"] * 4


def test_running_out_of_room_leaves_the_old_output_whole_and_nothing_else(tmp_path):
    paths = old_outputs(tmp_path)
    script = """
def in_batches(frame, path):
    with table_writer(path) as writer:
        writer.write(frame)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for path in sys.argv[1:]:
    for write in (write_table, in_batches):
        try:
            write(frame, path)
        except InputError as error:
            print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", WRITER + script, *paths], text=True)
    assert printed.count("the free space") == 8
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "old")


def test_the_documented_recipe_undoes_the_guard(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "files.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], recipe := {})
    ids = ["=1", "'=1", "-5", "'-5", "a;=1", "a;'@1", "\t=1", ' "+1', "\uff1d1", "'tis"]
    write_table(pl.DataFrame({"item": ids}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert [recipe["unguard"](row["item"]) for row in csv.DictReader(file)] == ids
