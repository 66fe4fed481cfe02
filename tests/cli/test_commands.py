import json
import subprocess
import sys

import polars as pl
import pytest
from commandline import run
from logs import make_log, unreviewed
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.cli._options import renames

READERS = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}
WRITERS = {"csv": pl.DataFrame.write_csv, "parquet": pl.DataFrame.write_parquet, "jsonl": pl.DataFrame.write_ndjson}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    make_log(500).write_csv(folder / "log.csv")
    done = run("plan", folder / "log.csv", "--budget", "20%", "--out", folder / "out")
    assert (done.status, done.err) == (0, "")
    return folder, done


def program(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_the_demo_says_it_is_simulated_and_names_its_report(tmp_path):
    done = run("demo", "--out", tmp_path)
    assert f"Report: {tmp_path / 'report.html'}" in done.out
    assert "This log is simulated" in done.out
    assert "This log is simulated" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 0.1 < (pl.read_csv(tmp_path / "decisions.csv")["action"] == "ask").mean() < 0.3


def test_plan_prints_the_verdict_and_table_and_saves_what_python_gives(planned):
    folder, done = planned
    plan = ct.plan(folder / "log.csv", 0.2)
    assert plan.verdict in " ".join(done.out.split())
    assert all(strategy in done.out for strategy in plan.summary["strategy"])
    assert ct.Policy.load(folder / "out/policy.json") == plan.policy


def test_json_prints_only_json(planned):
    done = run("plan", planned[0] / "log.csv", "--budget", 0.2, "--json")
    assert json.loads(done.out) == json.loads((planned[0] / "out/plan.json").read_text())
    assert done.err == ""


@pytest.mark.parametrize(("source", "target"), [("csv", "parquet"), ("parquet", "jsonl"), ("jsonl", "csv")])
def test_apply_reads_and_writes_each_format(planned, tmp_path, source, target):
    items, policy = unreviewed(make_log(200, seed=1)), planned[0] / "out/policy.json"
    WRITERS[source](items, tmp_path / f"items.{source}")
    done = run(
        "apply", policy, tmp_path / f"items.{source}", "--budget", 0.1, "--out", tmp_path / f"out.{target}", "--json"
    )
    assert json.loads(done.out)["ask"] == 20
    assert_frame_equal(READERS[target](tmp_path / f"out.{target}"), ct.Policy.load(policy).apply(items, 0.1))


def test_apply_works_in_a_pipe(planned):
    items, policy = unreviewed(make_log(30, seed=1)), planned[0] / "out/policy.json"
    done = program("-m", "calibrateam", "apply", policy, "-", input=items.write_csv())
    assert_frame_equal(pl.read_csv(done.stdout.encode()), ct.Policy.load(policy).apply(items))
    assert done.stderr.startswith("30 items")


def set_cell(column, row, value):
    return lambda log: log.with_columns(log[column].clone().scatter(row, value))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda log: log.drop("^p_.*$"), "scores are missing"),
        (set_cell("truth", 6, "c9"), "column 'truth', row 8: 'c9' is not one of the classes"),
        (set_cell("human", 6, "\x1b[2J"), "column 'human', row 8: '\\x1b[2J' is not one"),
        (set_cell("p_c1", 3, -0.2), "column 'p_c1', row 5: -0.2 is not a probability"),
        (set_cell("p_c1", 3, float("nan")), "column 'p_c1', row 5: the probability is empty or NaN"),
        (
            lambda log: log.with_columns(pl.col("^p_.*$") / 2),
            "row 2: the probabilities in 'p_c0', 'p_c1', 'p_c2' sum to 0.5",
        ),
        (
            lambda log: pl.concat([log, log.filter(truth="c0").head(1).with_columns(truth=pl.lit("c1"))]),
            "column 'truth', row 52: item",
        ),
        (
            lambda log: pl.concat([log, log[1].with_columns(item=log["item"][:1], truth=log["truth"][:1])]),
            "one set of scores here and another in row 2",
        ),
        (lambda log: log.rename({"truth": "label"}), "--columns truth=label"),
    ],
)
def test_a_bad_log_is_explained_and_leaves_the_outputs_alone(planned, tmp_path, damage, message):
    out = planned[0] / "out"
    before = {path: path.read_bytes() for path in out.iterdir()}
    damage(make_log(50)).write_csv(tmp_path / "bad.csv")
    done = run("plan", tmp_path / "bad.csv", "--out", out)
    assert (done.status, done.out) == (2, "")
    assert "bad.csv" in done.err
    assert message in done.err
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_outputs_that_cannot_be_written(planned):
    log, policy = planned[0] / "log.csv", planned[0] / "out/policy.json"
    assert "is a file" in run("plan", log, "--out", log / "out").err
    assert "would overwrite an input" in run("apply", policy, log, "--out", log).err
    assert run("apply", policy, log, "--out", planned[0] / "out.docx").status == 2


def test_options_can_live_in_a_file_and_flags_override_them(tmp_path):
    make_log(200).rename({"truth": "answer, final"}).with_columns(pl.lit(1).alias("a,b")).write_csv(
        tmp_path / "log.csv"
    )
    config = tmp_path / "options.toml"
    config.write_text(
        'max_reviews = 2\ncolumns = { truth = "answer, final" }\n'
        '[plan]\nbudget = 0.3\nreview_cost = 0.05\nfeatures = ["a,b"]\n'
    )
    done = run("plan", tmp_path / "log.csv", "--config", config, "--budget", 0.1, "--json")
    expected = ct.plan(tmp_path / "log.csv", 0.1, review_cost=0.05, features="a,b", columns={"truth": "answer, final"})
    assert json.loads(done.out) == expected.to_dict()
    for text, message in (
        ("budgte = 1", "'budgte' is no option"),
        ("budget = ", "Cannot read the options"),
        ("seed = [1]", "one value"),
    ):
        config.write_text(text)
        assert message in run("plan", tmp_path / "log.csv", "--config", config).err


def test_help_loads_no_numeric_library():
    done = program("-X", "importtime", "-m", "calibrateam", "plan", "--help")
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "--budget" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "polars", "sklearn", "matplotlib", "lightgbm"}


def test_the_list_to_label_is_written_once(tmp_path):
    make_log(200, votes=2).drop("truth").write_csv(tmp_path / "log.csv")
    arguments = ("plan", tmp_path / "log.csv", "--items-to-label", 30, "--out", tmp_path)
    assert "rests on assumptions" in " ".join(run(*arguments).out.split())
    assert pl.read_csv(tmp_path / "items-to-label.csv").shape == (30, 3)
    assert "may hold labels" in run(*arguments).err


def test_apply_cautions_against_runs_that_differ_from_the_plan(planned, tmp_path):
    unreviewed(make_log(400, seed=1)).write_csv(usual := tmp_path / "usual.csv")
    unreviewed(make_log(400, seed=1, sharpness=0.3)).write_csv(doubtful := tmp_path / "doubtful.csv")
    (roster := tmp_path / "roster.csv").write_text("reviewer,capacity,cost\nann,50,1.5\n")
    ct.plan(make_log(1500, k=3, human=3), max_error=0.09).policy.save(certified := tmp_path / "certified.json")

    def cautions(policy, *arguments):
        return run("apply", policy, *arguments, "--out", tmp_path / "out.csv").err

    policy = planned[0] / "out/policy.json"
    assert cautions(policy, usual) == cautions(certified, usual) == cautions(certified, usual, "--budget", 0.9) == ""
    assert "against 20% planned" in cautions(policy, doubtful)
    assert "the worst mistake costs 1" in cautions(policy, usual, "--roster", roster)
    assert "guarantee does not hold" in cautions(certified, usual, "--budget", 0.01)


def test_columns_can_be_listed_and_a_name_may_hold_a_comma():
    assert renames(["truth=gold, p_=prob_", "human=Said, first"]) == {
        "truth": "gold",
        "p_": "prob_",
        "human": "Said, first",
    }


@pytest.mark.parametrize(
    "twice", [("--budget", 0.1, "--budget=0.2"), ("--out", "a", "--out", "b"), ("--seed", 1, "--json", "--seed", 1)]
)
def test_an_option_that_takes_one_value_is_refused_when_given_twice(planned, twice):
    done = run("plan", planned[0] / "log.csv", *twice)
    assert (done.status, done.out) == (2, "")
    assert f"{twice[0]} takes one value" in done.err


def test_a_role_takes_one_column_but_the_item_may_have_several_names():
    with pytest.raises(ct.InputError, match="'truth' both 'a' and 'b'"):
        renames(["truth=a", "truth=b"])
    assert renames(["item=a", "item=b"]) == renames(["item=a,b"]) == {"item": "a,b"}


def test_a_report_of_another_command_is_kept_under_its_own_name(planned, tmp_path):
    def saved(verb, *options):
        done = run(verb, planned[0] / "log.csv", "--out", tmp_path, *options)
        return done.err, (tmp_path / "report.html").read_bytes()

    _, plan = saved("plan", "--budget", 0.2)
    said, _ = saved("audit")
    assert f"is now {tmp_path / 'report.plan.html'}" in said
    assert (tmp_path / "report.plan.html").read_bytes() == plan
    said, audit = saved("audit", "--seed", 1)
    assert said == ""
    _, later_plan = saved("plan", "--budget", 0.3)
    assert (tmp_path / "report.audit.html").read_bytes() == audit
    assert (tmp_path / "report.plan.html").read_bytes() == later_plan != plan
    assert len(list(tmp_path.glob("*.html"))) == 3
