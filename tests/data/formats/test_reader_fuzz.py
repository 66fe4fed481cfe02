"""Whatever the bytes, a reader gives a table or raises InputError. Set FUZZ_EXAMPLES for a longer run."""

import gzip
import io
import json
import os
import zipfile
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrateam import InputError
from calibrateam.data import read_batches, read_table
from calibrateam.data.importers._outputs import expand_scores

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "40")))

WORDS = [
    *',,,;;\t\n\n\n\r""\' .-%/:\0\ufeff\xa0é', "a", "b", "0", "1", "1,250", "1.250", "Total", "1e999", "sep=", "nan",
    "01/02/2024", " 10:00", "9999-99-99", "=", "^a$", "*", "{", "}", "[", "]", '"a":', "```", "$", "\u0663",
]  # fmt: skip
KEYS = [
    "data", "annotations", "predictions", "result", "value", "choices", "id", "label", "score", "labels", "scores",
    "token", "tokens", "logprob", "logprobs", "top_logprobs", "custom_id", "response", "columns", "item", "0", "", "*",
]  # fmt: skip
TEXT = st.lists(st.sampled_from(WORDS), max_size=40).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)
CHOICE = {"result": [{"from_name": "q", "value": {"choices": ["a"]}}], "completed_by": {"id": 1}, "score": 0.5, "id": 1}
STEP = {"token": "a", "logprob": -0.1, "top_logprobs": [{"token": "a", "logprob": -0.1}, {"token": "b", "logprob": -3}]}
EXPORTS = [
    {"id": 1, "data": {"text": "x"}, "annotations": [CHOICE], "predictions": [CHOICE]},
    {"item": 1, "out": [{"label": "a", "score": 0.6}, {"label": "b", "score": 0.4}]},
    {"labels": ["a", "b"], "scores": [0.6, 0.4]},
    {
        "id": 1,
        "custom_id": 1,
        "response": {"status_code": 200, "body": {"choices": [{"logprobs": {"content": [STEP]}}]}},
    },
    {"item": 1, "logprobs": {"tokens": ["a"], "top_logprobs": [{"a": -0.1, "b": -3}]}},
    {"HITId": 1, "WorkerId": 1, "Reject": None, "Input.x": 1, "Answer.taskAnswers": [{"q": {"label": "a"}}]},
]
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def use(path, content):
    path.write_bytes(content)
    try:
        table = read_table(path, "the log")
    except InputError:
        with pytest.raises(InputError):
            list(read_batches(path, "the log", rows=2))
        return
    assert sum(map(len, read_batches(path, "the log", rows=2))) == len(table) == len(table.rows.which)
    with suppress(InputError):
        table = expand_scores(table, ["a", "b"])
    for column in table.columns[:3]:
        table.holds_numbers(column)
        for read in (table.text, table.numbers, table.times):
            with suppress(InputError):
                assert len(read(column)) == len(table)


def edited(content, edits):
    for place, length, new in edits:
        place %= len(content) + 1
        content = content[:place] + new + content[place + length :]
    return content


def overwritten(content, edits):
    return edited(content, [(place, len(new), new) for place, _, new in edits])


@fuzz
@given(st.sampled_from(["", "a,b\n", "a;b\n1;"]), TEXT, st.sampled_from(["utf-8", "utf-16", "cp1252"]), st.booleans())
def test_any_text(folder, start, text, encoding, packed):
    content = (start + text).encode(encoding, errors="replace")
    use(folder / "log.csv", gzip.compress(content) if packed else content)


@fuzz
@given(st.sampled_from([b"a,b\n1,2\n", b'{"a":0.5}\n{"a":"x"}\n', gzip.compress(b"a,b\n1,2\n", mtime=0), b""]), EDITS)
def test_any_bytes(folder, content, edits):
    use(folder / "log", edited(content, edits))


@fuzz
@given(st.lists(VALUES, max_size=3), st.sampled_from(["log.json", "log.jsonl"]))
def test_any_json(folder, values, name):
    use(folder / name, "\n".join(map(json.dumps, values)).encode())


@fuzz
@given(st.sampled_from(EXPORTS), st.lists(st.integers(0, 9), max_size=9), VALUES, st.booleans())
def test_an_export_with_any_part_replaced(folder, record, path, value, first):
    def replaced(node, path):
        if not path or not isinstance(node, dict | list):
            return value
        node = node.copy()
        key = (list(node) if isinstance(node, dict) else range(len(node)))[path[0] % len(node)]
        node[key] = replaced(node[key], path[1:])
        return node

    records = [record, replaced(record, path)]
    use(folder / "log.json", json.dumps(records[::-1] if first else records).encode())


@fuzz
@given(EDITS)
def test_damaged_parquet(folder, edits):
    frame = pl.DataFrame({"item": ["a", "b", None], "score": [0.5, 0.1, 0.2], "lists": [[1], [], [2, 3]]})
    frame.write_parquet(buffer := io.BytesIO(), compression="uncompressed")
    use(folder / "log.parquet", overwritten(buffer.getvalue(), edits))


@fuzz
@given(st.sampled_from(["", "sheet1.xml", "sharedStrings.xml", "workbook.xml", "styles.xml"]), EDITS, st.booleans())
def test_a_damaged_workbook(folder, member, edits, digits):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["item", "score"], ["a", 0.5], [True, "=1"]]):
            sheet.write_row(number, 0, row)
    edits = [(place, length, b"%d" % int.from_bytes(new) if digits else new) for place, length, new in edits]
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(repacked := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, edited(old.read(name), edits if member and name.endswith(member) else []))
    use(folder / "log.xlsx", repacked.getvalue() if member else overwritten(repacked.getvalue(), edits))
