"""Opening a store, and its transactions.

Every writer first locks the one row of `operation`. So writes happen one after another, whichever process makes them,
and the budget, the numbering and the leases need no other care.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import URL as DatabaseURL
from sqlalchemy import Connection, Row, create_engine, event, exc, inspect, make_url, select, text

from .._base.errors import InputError, quote
from .._base.files import PathLike
from ._address import OPEN_FILES, URL
from ._schema import REVISION, VERSION_TABLE, operation

_T = TypeVar("_T")
_PATIENCE = 60
"""Seconds that a writer waits for another."""
_MOST_BOUND = 10_000
_LOCK = select(operation).with_for_update()


class ConflictError(InputError):
    """A request contradicts what the store holds."""


class NotFoundError(InputError):
    """A request names something that the store does not hold."""


class UnavailableError(InputError):
    """The database cannot be used at present."""


class Store:
    """An open store, migrated to the present format. It may be shared by threads."""

    def __init__(self, address: PathLike, *, create: bool = False) -> None:
        url = _url_of(os.fspath(address))
        self._is_file = url.get_backend_name() == "sqlite"
        self.name = quote(url.database if self._is_file else url.set(drivername="postgresql", query={}), 200)
        """For messages. It has no password."""
        if self._is_file and not Path(url.database or "").is_file():
            self._make_file(Path(url.database or ""), create)
        options = {"connect_args": {"timeout": _PATIENCE}} if self._is_file else {"pool_pre_ping": True}
        self._engine = create_engine(url, pool_timeout=_PATIENCE, hide_parameters=True, **options)
        if self._is_file:
            event.listen(self._engine, "connect", _prepare_sqlite)
            OPEN_FILES[self] = Path(url.database or "").stat()
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()
        OPEN_FILES.pop(self, None)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection that sees the store as it was at one moment."""
        with self._transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, Row[Any]]]:
        """A transaction that is on disk when it ends, and the row of `operation`."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection, connection.execute(_LOCK).one()

    def flush(self) -> None:
        """Leave nothing that was deleted in SQLite's write-ahead file."""
        if self._is_file:
            with self._transaction("PRAGMA wal_checkpoint(TRUNCATE)"):
                pass

    @contextmanager
    def _transaction(self, for_sqlite: str, for_postgresql: str | None = None) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if first := for_sqlite if self._is_file else for_postgresql:
                    connection.exec_driver_sql(first)
                yield connection
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DatabaseError, exc.TimeoutError) as error:
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            check = "the file, its permissions and the free space" if self._is_file else "the URL and the server"
            raise UnavailableError(f"Cannot use the store {self.name}: {quote(reason, 300)}. Check {check}.") from None

    def _make_file(self, path: Path, create: bool) -> None:
        if not create:
            raise InputError(f"There is no store {self.name}. Check the name; serve and apply --store make a new one.")
        try:
            path.touch(0o600)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "that is no file name"
            raise InputError(f"Cannot make the store {self.name}: {reason}. Check the folder.") from None

    def _migrate(self, create: bool) -> None:
        with self.reading() as connection:
            tables = inspect(connection).get_table_names()
            is_ours = VERSION_TABLE in tables
            found = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) if is_ours else None
        if found == REVISION:
            return
        if found is None and (tables or not create):
            remedy = "Give a new file or an empty database." if create else "Export its table as CSV or Parquet."
            raise InputError(f"{self.name} is a database, but not a calibrateam store. {remedy}")
        if found is not None and found > REVISION:
            raise InputError(f"The store {self.name} is newer than this calibrateam can read. Upgrade calibrateam.")
        from alembic import command
        from alembic.config import Config

        if self._is_file:
            with self._transaction("PRAGMA journal_mode = WAL"):
                pass
        with self._transaction("BEGIN IMMEDIATE", "SELECT pg_advisory_xact_lock(1)") as connection:
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", f"{__package__}:_migrations")
            command.upgrade(config, "head")


def _url_of(address: str) -> DatabaseURL:
    if not URL.match(address):
        if "://" in address:
            raise InputError("A store is a file, or a URL that begins with postgresql://. No other database is used.")
        return DatabaseURL.create("sqlite", database=address)
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        raise InputError("The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/NAME.") from None
    return url.set(drivername="sqlite" if address.startswith("sqlite") else "postgresql+psycopg")


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;")
    # New ids land all over their index. Up to 64 MB of it stay in memory, and its pages are written back less often.
    connection.executescript("PRAGMA cache_size = -64000; PRAGMA wal_autocheckpoint = 16000;")


def in_chunks(values: Sequence[_T]) -> Iterator[Sequence[_T]]:
    """Few enough for one statement."""
    return (values[start : start + _MOST_BOUND] for start in range(0, len(values), _MOST_BOUND))
