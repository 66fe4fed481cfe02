"""A store that any release saved opens, whole, in SQLite and in PostgreSQL, and its operation goes on."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config
from operations import TestDesk

import calibrateam as ct
from calibrateam.store._database import Store
from calibrateam.store._log import answers_after
from calibrateam.store._people import digest_of, person_with
from calibrateam.store._queue import answer, next_task
from calibrateam.store._schema import REVISION, VERSION_TABLE

STORED = sorted(Path(__file__).with_name("stores").glob("format-*"))


def restore(folder, address, tmp_path):
    """The saved file, or its rows in a database that the migrations have brought only as far as its format."""
    copy = shutil.copy(folder / "desk.db", tmp_path / "desk.db")
    if not address.startswith("postgresql"):
        return
    source = sqlalchemy.create_engine(f"sqlite:///{copy}")
    target = sqlalchemy.create_engine(address.replace("postgresql", "postgresql+psycopg", 1))
    with source.connect() as old, target.begin() as new:
        config = Config(attributes={"connection": new, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", "calibrateam.store:_migrations")
        command.upgrade(config, folder.name.removeprefix("format-").zfill(4))
        (tables := sqlalchemy.MetaData()).reflect(new)
        new.execute(tables.tables["operation"].delete())
        for table in tables.sorted_tables:
            if table.name != VERSION_TABLE and (rows := old.execute(table.select()).mappings().all()):
                new.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


def within(found, held):
    """Later releases may add keys."""
    return [{key: each[key] for key in old} for each, old in zip(found, held, strict=True)]


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_it_gives_its_log_and_its_answers_and_goes_on(folder, address, tmp_path):
    restore(folder, address, tmp_path)
    held = json.loads((folder / "held.json").read_text(encoding="utf-8"))
    log = pl.read_csv(folder / "log.csv", infer_schema=False)
    ct.export(address).select(log.columns).write_csv(tmp_path / "log.csv")
    assert pl.read_csv(tmp_path / "log.csv", infer_schema=False).equals(log)
    with Store(address) as store:
        desk = TestDesk(store)
        assert within(answers_after(store, desk.policies, 0, 1000)[0], held["answers"]) == held["answers"]
        assert within(desk.status().model_dump()["policies"], held["policies"]) == held["policies"]
        assert [each.strategy for each in desk.policies.in_use().values()] == ["cascade", "consult"]
        task = next_task(store, person := person_with(store, digest_of(held["key"])))
        answer(desk, person, task.number, "c0")
    assert ct.export(address)["truth"].count() == log["truth"].count() + 1


def test_the_present_format_has_its_store():
    assert STORED[-1].name == f"format-{int(REVISION)}"
