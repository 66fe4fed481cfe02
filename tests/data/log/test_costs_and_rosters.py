import polars as pl
import pytest

import calibrateam as ct
from calibrateam import InputError
from calibrateam.data import read_costs, read_roster


@pytest.fixture
def file(tmp_path):
    def file_(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return file_


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Dog,Y True,cat\n0,dog,7\n3,CAT,0\n", None),
        ("truth,cat,dog,Remarks\ncat,0,3,agreed on 3 May\ndog,7,0,\n", "'Remarks' holds no costs"),
        ("truth,cat,dog,Remarks\ncat,0,3,\ndog,7,0,\n", "'Remarks' holds no costs"),
        ("No.,truth,cat,dog\n1,cat,0,3\n2,dog,7,0\n", "'No.' numbers the rows"),
        ("truth,cat,dog,Total\ncat,0,3,3\ndog,7,0,7\nTotal,7,3,10\n", "'Total' is a total"),
        ("Prices\ntruth,cat,dog\ncat,0,3\ndog,7,0\n", "above the header were left out: 'Prices'"),
    ],
)
def test_costs_are_matched_by_name_and_the_rest_is_noted(file, text, note):
    actions, matrix = read_costs(file(text), ["cat", "dog"], notes := [])
    assert (actions, matrix.tolist()) == (("cat", "dog"), [[0, 3], [7, 0]])
    assert note in " ".join(notes) if note else not notes


def test_an_action_called_no_is_kept(file):
    assert read_costs(file("truth,go,no\ncat,2,0\ndog,0,1\n"), ["cat", "dog"], [])[0] == ("go", "no")


@pytest.mark.parametrize("cells", [("5 EUR", "5 EUR"), ("2", "ask Ann"), ("2", "")])
def test_a_column_with_an_amount_is_no_remark(file, cells):
    with pytest.raises(InputError, match="column 'hold'"):
        read_costs(file("truth,cat,dog,hold\ncat,0,3,{}\ndog,7,0,{}\n".format(*cells)), ["cat", "dog"], [])


def test_a_plan_says_how_it_read_the_costs(file):
    log = pl.DataFrame({"p_cat": [0.2, 0.9] * 30, "p_dog": [0.8, 0.1] * 30})
    said = ct.plan(log, costs=file("truth,cat,dgo\ncat,0,3\ndog,7,0\n")).to_json()
    assert "In the costs: No column is named 'dog', so the only answers are 'cat', 'dgo'." in said


def test_an_ordinary_roster(file):
    roster = read_roster(file('Name,Capacity,Cost centre\nbo,"1,200",HR\nann,3,IT\nTotal,"1,203",\n'), 0.5)
    assert (roster.names, roster.capacity.tolist(), roster.cost.tolist()) == (("ann", "bo"), [3, 1200], [0.5, 0.5])


@pytest.mark.parametrize(
    ("roster", "message"),
    [
        ({"reviewer": ["a"]}, "not a roster"),
        ({"reviewer": ["a", "A"], "capacity": [1, 1]}, "row 2: the name is empty or has a row already"),
        ({"reviewer": ["a", "Total"], "capacity": [1, 1]}, "row 2: 'Total' is no person"),
        ({"reviewer": ["a"], "capacity": [0.5]}, "'a' needs a capacity"),
        ({"reviewer": ["a"], "capacity": ["100%"]}, "'a' needs a capacity"),
        ({"reviewer": ["a"], "capacity": [1], "cost": [-1]}, "'a' needs the cost"),
        ({"reviewer": ["a"], "capacity": [1], "Cost (EUR)": [1]}, "name it cost"),
        ({"reviewer": ["a"], "capacity": [1], "Price": ["$1"]}, "name it cost"),
    ],
)
def test_a_bad_roster(roster, message):
    with pytest.raises(InputError, match=message):
        read_roster(pl.DataFrame(roster), 0)
