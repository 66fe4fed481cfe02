"""Opening stores, and refusing what is none."""

import sqlite3
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from operations import desk_at, posts
from sqlalchemy import text

import calibrateam as ct
from calibrateam.store._database import Store
from calibrateam.store._schema import VERSION_TABLE, metadata


def test_the_migrations_give_the_schema(address):
    with Store(address, create=True) as store, store.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_an_empty_store_and_a_newer_one_are_refused(address):
    with desk_at(address) as desk:
        with pytest.raises(ct.InputError, match="has no items yet"):
            ct.plan(address)
        with desk.store.writing() as (connection, _):
            connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(ct.InputError, match="Upgrade calibrateam"):
        ct.export(address)


def test_what_is_no_store_is_refused_and_left_as_it_was(tmp_path):
    with sqlite3.connect(other := tmp_path / "other.db") as connection:
        connection.execute("CREATE TABLE posts (id)")
    (table := tmp_path / "log.csv").write_text("item,score\n" + "a,0.5\n" * 200)
    for path, words in ((other, "not a calibrateam store"), (table, "not a database")):
        before = path.read_bytes()
        with pytest.raises(ct.InputError, match=words):
            Store(path, create=True)
        assert path.read_bytes() == before
    with pytest.raises(ct.InputError, match="There is no store"):
        ct.export(tmp_path / "missing.db")
    with pytest.raises(ct.InputError, match="Cannot make the store"):
        Store(tmp_path / "missing" / "desk.db", create=True)
    with pytest.raises(ct.InputError, match="No other database"):
        ct.export("mysql://localhost/desk")


def test_no_message_has_the_password(tmp_path):
    with pytest.raises(ct.InputError, match="Check the URL and the server") as raised:
        ct.plan(f"postgresql://ann:hunter2@/desk?host={tmp_path}&password=hunter2")
    assert "hunter2" not in str(raised.value)


def test_reading_a_store_that_is_open_in_this_process_loses_no_later_write(tmp_path):
    def count_elsewhere():
        count = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(*db.execute(sys.argv[2]).fetchone())"
        command = [sys.executable, "-c", f"{count}; db.close()", path, "SELECT count(*) FROM items"]
        return int(subprocess.check_output(command))

    with desk_at(path := tmp_path / "desk.db") as desk:
        desk.send("items", posts(20)[0])
        ct.evaluate(path)
        assert count_elsewhere() == 20
        desk.send("items", posts(5, seed=2)[0])
        assert count_elsewhere() == 25
