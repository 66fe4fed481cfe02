"""A policy that any release saved opens, whole, and decides as it did."""

import json
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam.policy._format import VERSION, policy_schema

SAVED = sorted(Path(__file__).with_name("policies").glob("format-*/*"))
LATEST = [folder for folder in SAVED if folder.parent.name == f"format-{VERSION}"]


def each(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: f"{folder.parent.name}/{folder.name}")


def content(folder):
    return json.loads((folder / "policy.json").read_text(encoding="utf-8"))


def schema(version):
    return json.loads((Path(__file__).parents[2] / f"docs/policy-{version}.schema.json").read_text(encoding="utf-8"))


def rules(part, definitions=None):
    """A schema without its prose, the names of its definitions, and what versions of pydantic write differently."""
    definitions = definitions or part["$defs"]
    if isinstance(part, list):
        return [rules(each, definitions) for each in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        part = part | definitions[part["$ref"].removeprefix("#/$defs/")]
    dropped = {"title", "description", "$schema", "$defs", "$ref", *(("enum", "type") if "const" in part else ())}
    return {key: rules(value, definitions) for key, value in part.items() if key not in dropped}


@each(SAVED)
def test_it_decides_as_it_did(folder):
    policy, recorded = ct.Policy.load(folder / "policy.json"), pl.read_csv(folder / "decisions.csv", infer_schema=False)
    for (options,), expected in recorded.group_by("options"):
        decided = policy.apply(folder / "items.csv", **json.loads(options))
        columns = [column.name for column in expected.drop("options") if not column.null_count()]
        expected = expected.with_columns(pl.col("^audit$") == "true")
        expected = expected.select(columns).cast({name: decided.schema[name] for name in columns})
        assert_frame_equal(decided.select(columns), expected, check_exact=False)


@each(SAVED)
def test_single_items_are_decided_as_they_were(folder):
    policy, expected = ct.Policy.load(folder / "policy.json"), pl.read_csv(folder / "decisions.csv", infer_schema=False)
    expected = dict(expected.filter(options="{}").select("item", pl.concat_list("action", "label")).iter_rows())
    items = pl.read_csv(folder / "items.csv")
    if "human" in items.columns:
        items = items.filter(pl.col("human").count().over("item") == pl.col("human").is_not_null())
    decided = [policy.decide(item) for item in items.to_dicts()]
    assert len(decided) >= 10
    assert all([row["action"], row["label"]] == expected[str(row["item"])] for row in decided)


@each(LATEST)
def test_it_opens_whole(folder):
    assert json.loads(ct.Policy.load(folder / "policy.json").to_json()) == content(folder)


@each([folder for folder in SAVED if folder not in LATEST])
def test_an_older_format_opens_whole(folder):
    def holds(new, old):
        if isinstance(old, dict):
            return all(key in new and holds(new[key], value) for key, value in old.items())
        return new == old

    assert holds(json.loads(ct.Policy.load(folder / "policy.json").to_json()), content(folder) | {"version": VERSION})


@each(SAVED)
def test_it_follows_the_schema_of_its_version(folder):
    jsonschema.validate(content(folder), schema(content(folder)["version"]))


def test_the_published_schema_is_that_of_the_loader():
    """If this fails, the format has changed. That takes a new version, a migration and new saved policies."""
    assert rules(policy_schema()) == rules(schema(VERSION))


def test_every_version_has_saved_policies():
    assert {content(folder)["version"] for folder in SAVED} == set(range(1, VERSION + 1))


def test_every_strategy_and_every_field_is_in_use_in_some_saved_policy():
    def used(part):
        if isinstance(part, dict):
            return {key for key, value in part.items() if value not in (None, [], {})} | used(list(part.values()))
        return set().union(*map(used, part)) if isinstance(part, list) else set()

    policies, published = list(map(content, LATEST)), schema(VERSION)
    fields = {name for part in published["$defs"].values() for name in part["properties"]}
    assert fields - used(policies) == set()
    assert {policy["strategy"] for policy in policies} == set(published["discriminator"]["mapping"])
    teams = [policy["team"] for policy in policies if "team" in policy]
    kinds = {each["kind"] for team in teams for each in team["scorer"]["recalibrations"]}
    assert kinds == {"unchanged", "scaling", "isotonic"}
