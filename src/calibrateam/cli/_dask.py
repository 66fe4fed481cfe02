"""The option --dask."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from .._base.errors import InputError, quote

if TYPE_CHECKING:
    from distributed import Client

Dask: TypeAlias = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is at this address.")
]


@contextmanager
def connected(address: str | None) -> Iterator["Client | None"]:
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs Dask. Install it with: pip install 'calibrateam[dask]'") from None
    try:
        if not address.strip():
            raise ValueError("it is empty")
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {quote(address, 200)}: {quote(error, 200)}. Check the address, "
            "which looks like tcp://HOST:8786, and that the scheduler runs."
        ) from None
    logging.disable(logging.ERROR)  # The client logs each failure, often with a traceback, beside raising it.
    try:
        yield client
    except distributed.KilledWorker:
        raise InputError(
            "Several workers died on the same task, perhaps for lack of memory. Give them more, or split the items "
            "into smaller files."
        ) from None
    except Exception as error:
        # Once it has lost the scheduler, the client refuses new tasks with a bare Exception.
        if client.status == "running" and not isinstance(error, CancelledError | distributed.comm.core.CommClosedError):
            raise
        raise InputError(
            f"The Dask scheduler at {quote(address, 200)} was lost, or cancelled the work. Check that it runs, and "
            "run the command again."
        ) from None
    finally:
        client.close()
        logging.disable(logging.NOTSET)
