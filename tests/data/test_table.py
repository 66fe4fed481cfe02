from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrateam import InputError
from calibrateam.data import read_batches, read_table
from calibrateam.data._table import Table
from calibrateam.data.log._joining import side_by_side


def column(*cells):
    return Table(pl.DataFrame({"x": list(cells)}), "the log")


def file(tmp_path, text, name="log.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_table(tmp_path / name, "the log")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["87%", "0,7 %", "1e1%", " .5", "\uff11.5"], [0.87, 0.007, 0.1, 0.5, 1.5]),
        (["1,234.5", "2,000", "1,000,000", "12,34,567"], [1234.5, 2000, 1e6, 1234567]),
        (["0,5", "1,250", "1.234,5"], [0.5, 1.25, 1234.5]),
        (["1\xa0234,5", "1'234.5", "\u22123", "1,5E-3"], [1234.5, 1234.5, -3, 0.0015]),
        (["$1,200.50", "-$3", "($4)", "5 $"], [1200.5, -3, -4, 5]),
        (["1.250", "TRUE", "false", "-Inf"], [1.25, 1, 0, -np.inf]),
        (["", None, "NA", "#N/A", "nan", "None", "2"], [np.nan] * 6 + [2]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert column(*cells).holds_numbers("x")
    np.testing.assert_array_equal(column(*cells).numbers("x"), numbers)


@pytest.mark.parametrize("cell", ["1,2,3", "1.2.3", "12 34", "10²", "about 3", "#DIV/0!", "1-2", "%", "1_0", "$5%"])
def test_what_is_no_number_is_refused(cell):
    assert not column("1", cell).holds_numbers("x")
    with pytest.raises(InputError, match=r"column 'x', row 2: .* is not a number"):
        column("1", cell).numbers("x")


@pytest.mark.parametrize(
    ("text", "stake"),
    [
        ("stake;n\n1.250;1\n2,5;1\n", 1250),
        ("stake;n\n1.250;0,5\n", 1250),
        ("stake;n\n1.250;0.5\n", 1.25),
        ("stake;n\n1,250;0,5\n", 1.25),
        ('stake,n\n"1,250",0.5\n', 1250),
        ('stake,n\n1.250,"1,2"\n', 1.25),
        ("stake;n\n1.250;1\n", None),
        ("stake;n\n1,250;1\n", None),
        ("stake;n\n1,250;0.5\n2;words\n", None),
        ("stake;n\n1,250;1\n0.5;1\n0,5;1\n", None),
    ],
)
def test_three_digits_after_a_mark_are_settled_by_the_file_or_refused(tmp_path, text, stake):
    table = file(tmp_path, text)
    for first in (table, table.take(np.array([0])), next(read_batches(tmp_path / "log.csv", "the log", rows=1))):
        assert first.holds_numbers("stake")
        if stake is None:
            with pytest.raises(InputError, match=r"row 2: .* a decimal mark or a thousands mark\. Write"):
                first.numbers("stake")
        else:
            assert first.numbers("stake")[0] == stake


def test_two_currencies_are_not_added_up():
    with pytest.raises(InputError, match="one currency"):
        column("$5", "¥500").numbers("x")


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_amounts_come_back_exactly(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert column(*cells).numbers("x").tolist() == [amount / 100 for amount in cents]


def test_text_is_the_same_whatever_the_type():
    for cells in ([1, None], [1.0, float("nan")], [" 1\xa0", " "]):
        assert column(*cells).text("x").to_list() == ["1", None]
    with pytest.raises(InputError, match="not plain values"):
        column([1], [2]).text("x")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y",
        "%A, %d %B %Y", "%Y年%m月%d日", "%Y-%m", "%b %Y", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y%m%dT%H%M%S",
        "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y, %H:%M", "%a %b %d %H:%M:%S %Y", "%b %d, %Y at %I:%M%p",
    ],
)  # fmt: skip
def test_dates_read_as_the_standard_library_reads_them(form):
    moments = [datetime(2024, 1, 31, 0, 5, 9, 120000), datetime(1999, 2, 3, 12, 30), datetime(2025, 9, 1, 23, 59, 59)]
    cells = [moment.strftime(form) for moment in moments]
    table = column(*cells, None, "NaT")
    assert column(*cells).times("x").equals(table.times("x")[:3])
    assert table.times("x").to_list() == [*(datetime.strptime(cell, form) for cell in cells), None, None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T20:00:00Z",
        "2024-02-01T01:30:00+05:30",
        "2024-01-31 15:00:00-05",
        "Wed, 31 Jan 2024 21:00:00 +0100",
        "Wed Jan 31 12:00:00 PST 2024",
        "Wed Jan 31 2024 21:00:00 GMT+0100 (Central European Time)",
        "1706731200",
        1706731200000,
        1706731200000000000,
        45322 + 20 / 24,
        20240131200000,
    ],
)
def test_zones_and_numbers_give_one_moment(cell):
    assert column(cell).times("x").to_list() == [datetime(2024, 1, 31, 20)]


def test_typed_times():
    zoned = pl.Series("x", [datetime(2024, 1, 31, 21)]).dt.replace_time_zone("Europe/Berlin")
    assert Table(zoned.to_frame(), "the log").times("x").to_list() == [datetime(2024, 1, 31, 20)]
    assert column(date(2024, 1, 31)).times("x").dtype == pl.Datetime("us")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 2: '01/02/2024' leaves open which figure is the day"),
        (["24-01-31"], "leaves open"),
        (["31/01/2024", "01/31/2024"], "differ in the order of day and month"),
        (["2024-01-31", "2024-02-30"], "row 2: '2024-02-30' is not a date"),
        (["2024-01-31 25:00"], "is not a date"),
        (["2024-01-31 10:00 IST"], "is not a date"),
        (["7"], "is not a date"),
    ],
)
def test_a_date_is_never_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).times("x")


def test_a_late_row_settles_the_order_of_dates_for_an_early_batch(tmp_path):
    file(tmp_path, "when,n\n01/02/2024,1\n01/13/2024,2\n")
    first = next(read_batches(tmp_path / "log.csv", "the log", rows=1))
    assert first.times("when").to_list() == [datetime(2024, 1, 2)]


@pytest.fixture
def joined(tmp_path):
    scores = file(tmp_path, "item,score,a\nx,0.5,1.250\ny,oops,2\n", "scores.csv")
    stakes = file(tmp_path, "Title\nitem;cost;b\nz;0,5;1\ny;2;no\nx;1.250;1\n", "stakes.csv").renamed({"b": "c"})
    return side_by_side([(scores, np.array([0, 1, -1, 0])), (stakes, np.array([2, 1, 0, -1]))])


def test_a_join_keeps_the_conventions_of_each_file(joined):
    assert joined.text("item").to_list() == ["x", "y", "z", "x"]
    np.testing.assert_array_equal(joined.numbers("a"), [1.25, 2, np.nan, 1.25])
    np.testing.assert_array_equal(joined.numbers("cost"), [1250, 2, 0.5, np.nan])
    assert "stakes.csv': Rows above the header" in joined.notes[0]


def test_messages_after_a_join_name_the_file_and_its_row(joined):
    for table in (joined, joined.take(np.array([3, 1])), side_by_side([(joined, np.array([1]))])):
        with pytest.raises(InputError, match=r"^In '\S*scores.csv', column 'score', row 3: 'oops'"):
            table.numbers("score")
        with pytest.raises(InputError, match=r"^In '\S*stakes.csv', column 'b', row 4: 'no'"):
            table.numbers("c")
    assert "scores.csv', column 'score', which has no row to match row 3 of" in str(joined.error("", "score", 2))
    assert "stakes.csv', column 'item', row 3" in str(joined.error("", "item", 2))
    assert (joined.where(0)[:5], joined.where(0, "cost")[:5]) == ("row 2", "row 5")


def test_a_column_in_two_joined_tables_must_agree():
    rows = np.arange(2)
    assert side_by_side([(column(1, None), rows), (column("1", "b"), rows)]).text("x").to_list() == ["1", "b"]
    with pytest.raises(InputError, match="row 2: this is 'a', but row 2 of the log has 'b'"):
        side_by_side([(column("1", "a"), rows), (column("1", "b"), rows)])


def test_an_empty_table_joins_as_empty_cells():
    nothing = column("a").take(slice(0))
    assert side_by_side([(nothing, np.array([-1, -1]))]).text("x").to_list() == [None, None]
