"""How large a file may be. Each limit lies far above real use, and turns a hang or a crash into a message."""

from ..._base.errors import InputError, quote

MB = 2**20

MAX_LINE = 16 * MB
MAX_COLUMNS = 20_000
MAX_WHOLE_BYTES = 2048 * MB
"""For a JSON document and an unpacked workbook, which cannot be read piece by piece."""
MAX_SHEET_CELLS = 50_000_000
MAX_EXPANSION = 300
FREE_BYTES = 32 * MB
"""Up to this size, a compressed file may expand by any factor."""
MAX_CELLS_PER_BYTE = 100
FREE_CELLS = 20_000_000


def check_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"In {name}: there are more than {MAX_COLUMNS:,} columns. Keep only those that are needed.")


def check_expansion(unpacked: int, packed: int, name: str, remedy: str) -> None:
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise InputError(f"In {name}: the data unpacks to more than {MAX_EXPANSION} times its size. {remedy}")


def check_density(cells: int, size: int, name: str) -> None:
    """Refuse a few bytes that stand for a vast table of next to nothing."""
    if cells > max(FREE_CELLS, MAX_CELLS_PER_BYTE * size):
        raise InputError(
            f"In {name}: {size:,} bytes stand for {cells:,} cells, so nearly all are empty or alike. "
            "Keep only the columns that are needed, or save the table as CSV with every cell written out."
        )


def line_too_long(name: str, line: int) -> InputError:
    return InputError(
        f"In {name}, line {line}: the row is longer than {MAX_LINE // MB} MB. "
        "Look for a quotation mark that is never closed, or shorten the row."
    )


def damaged(name: str, cause: object) -> InputError:
    reason = quote(str(cause).partition("\n")[0], 200)
    return InputError(f"Cannot read {name}: it is damaged or cut off ({reason}). Export it again.")
