"""Which column of a table plays which role."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from .._base.errors import InputError, listing, quote
from ._table import Table

ROLES = (
    *("item", "score", "prediction", "confidence", "confidence_percent", "human", "reviewer", "truth"),
    *("review_prob", "truth_prob", "human_confidence", "assisted", "model_version", "rating"),
)
PREFIXES = ("p_", "logit_", "votes_", "human_", "reviewer_", "human_p_")
QUESTION = "question"
"""In a renaming this names no column, but one of a form's questions or of a reply's fields."""
CLASSES = "classes"
"""Nor does this. It lists, with commas, classes that only the votes use."""
WHY_UNSCORED = "why_unscored"
"""The column in which an importer ends the sentence "It has no scores because", for each row that may lack them."""

_ALSO_CALLED = {
    "item": ("item_id", "task", "task_id"),
    "human": ("human_label", "vote"),
    "reviewer": ("reviewer_id", "worker", "worker_id", "annotator", "annotator_id", "rater"),
    "truth": ("y_true", "ground_truth", "true_label", "true_class", "gold", "gold_label"),
}


@lru_cache(maxsize=2**15)
def plain_header(header: str) -> str:
    """The same for item_id, Item ID and itemId. But 1_0 is not 10, and p_-1 is not p_1."""
    return re.sub(r"(?<![\d\s_-])[\s_]+|[\s_-]+(?![\d\s_-])", "", header.casefold())


_ROLE_OF = {
    plain_header(name): role for role in (*ROLES, "capacity", "cost") for name in (role, *_ALSO_CALLED.get(role, ()))
}


def role_of(header: str) -> str | None:
    """The role that a column of this name plays, unless the user says otherwise."""
    return _ROLE_OF.get(plain_header(header))


def count_known(headers: Iterable[str]) -> int:
    """How many different roles these would play as headers, where each class's probability is one."""
    return len({_ROLE_OF.get(plain_header(name)) or _suffix(name, "p_") for name in headers} - {None})


def own_id(fields: Iterable[str]) -> str | None:
    """Among the fields that were uploaded to a labelling tool, the one that is the user's id for the item."""
    plain = {plain_header(name): name for name in fields}
    return plain.get("item") or plain.get("itemid")


def find_column(table: Table, name: str) -> str | None:
    """The column of that name: exactly, or else the only one that differs just in case or spacing."""
    if name in table.columns:
        return name
    alike = [column for column in table.columns if plain_header(column) == plain_header(name)]
    if len(alike) > 1:
        raise table.error(f"the columns {listing(alike)} could each be {quote(name)}. Rename all but one.")
    return alike[0] if alike else None


def need_column(table: Table, name: str, why: str) -> str:
    """The column of that name, which must exist. `why` says what asked for it."""
    column = find_column(table, name)
    if column is None:
        raise table.error(
            f"there is no column {quote(name)}, which {why}. The columns are {listing(table.columns, 30)}."
        )
    return column


def check_renames(renames: Mapping[str, str], models: Collection[str] = ()) -> None:
    """Refuse a renaming of something that is no role."""
    if not isinstance(renames, Mapping) or not all(isinstance(x, str) for pair in renames.items() for x in pair):
        raise InputError('columns must map roles to column names, such as {"truth": "gold"}.')
    for role in renames:
        if role not in (*ROLES, QUESTION, CLASSES) and not role.startswith(
            (*PREFIXES, *(f"{name}_" for name in models))
        ):
            raise InputError(
                f"{quote(role)} is not a role that a column can play. Write ROLE=COLUMN, where ROLE is one of "
                f"{', '.join(ROLES)}, p_<class>, logit_<class>, votes_<class> or human_<number>, or a prefix "
                "such as p_. To choose among the questions of a form or the fields of a reply, write question=NAME."
            )


class Layout:
    """Finds columns by role, and remembers which it handed out.

    `renames` maps a role to the column that plays it, a prefix such as "p_" to another prefix, or either to
    "" for "none". The renaming of a `lenient` role is passed over where its column is absent.
    """

    def __init__(
        self,
        table: Table,
        renames: Mapping[str, str],
        named: Collection[str],
        lenient: Collection[str],
        models: Collection[str] = (),
    ) -> None:
        check_renames(renames, models)
        self.table = table
        self.used: dict[str, str] = {}
        self._renames: dict[str, str] = {}
        for role, name in renames.items():
            if role in (QUESTION, CLASSES):
                continue
            strict = role not in lenient
            if role.endswith("_") or not name:
                found = name if any(_suffix(column, name) for column in table.columns) or not name else None
                if found is None and strict:
                    raise table.error(f"no column starts with {quote(name)}. They are {listing(table.columns, 30)}.")
            else:
                found = find_column(table, name) or _once_called(table, name)
                found = found or (_one_of(table, name) if role == "item" else None)
                found = found or (need_column(table, name, f"was given as {role}") if strict else None)
            if found is not None:
                self._renames[role] = found
        self._taken = set(self._renames.values())
        self._named = {find_column(table, name) for name in named}

    def one(self, role: str) -> str | None:
        """The column with a role, by its own name or else by a usual one."""
        if role in self._renames:
            found = [self._renames[role]] if self._renames[role] else []
        else:
            found = self._free([role], self._taken)
            found = found or self._free(_ALSO_CALLED.get(role, ()), self._taken | self._named)
        if len(found) > 1:
            raise self.table.error(
                f"the columns {listing(found)} could each be the {role}. Say which with --columns {role}=NAME."
            )
        if found:
            self.used[found[0]] = role
        return found[0] if found else None

    def family(self, prefix: str, *, numbered: bool = False) -> dict[str, str]:
        """The columns that share a prefix, by what follows it."""
        found: dict[str, str] = {}
        actual, taken = self._renames.get(prefix, prefix), self._taken | self._named
        is_lent = prefix not in self._renames and any(
            role.endswith("_") and plain_header(name) == plain_header(prefix) for role, name in self._renames.items()
        )
        for column in self.table.columns if actual and not is_lent else ():
            suffix = _suffix(column, actual) or (_number_after(column, actual) if numbered else None)
            if suffix and column not in taken and (suffix.isdigit() or not numbered):
                if suffix in found:
                    raise self.table.error(f"{listing([found[suffix], column])} name the same thing. Drop one.")
                found[suffix] = column
        for role, column in self._renames.items():
            if role.startswith(prefix) and role != prefix and (role.removeprefix(prefix).isdigit() or not numbered):
                found[role.removeprefix(prefix)] = column
        found = {suffix: column for suffix, column in found.items() if column}
        self.used |= {column: prefix + suffix for suffix, column in found.items()}
        return found

    def renamed(self) -> list[str]:
        """A phrase for each column that was read under another name."""
        return [f"{quote(c)} as {role}" for c, role in self.used.items() if plain_header(c) != plain_header(role)]

    def _free(self, names: Collection[str], taken: Collection[str | None]) -> list[str]:
        columns = (find_column(self.table, name) for name in names)
        return [column for column in columns if column is not None and column not in taken]


def listed(names: str) -> list[str]:
    """The names in a renaming that lists several."""
    return [*dict.fromkeys(filter(None, map(str.strip, names.split(","))))]


def _one_of(table: Table, names: str) -> str | None:
    """This table's id column, where each table has its own name for it."""
    found = [column for name in listed(names) if (column := find_column(table, name))]
    if len(found) > 1:
        raise table.error(
            f"the columns {listing(found)} could each be the item. In --columns item=, give one name, or one for each "
            "table in their order."
        )
    return found[0] if found else None


def _once_called(table: Table, name: str) -> str | None:
    """The column that had this header in a tool's export, as Input.gold is now gold."""
    found = [column for column, header in table.headers.items() if header == name]
    return found[0] if len(found) == 1 else None


def _number_after(column: str, prefix: str) -> str | None:
    """The 1 in human1 or Human-1."""
    match = re.fullmatch(rf"{re.escape(prefix.rstrip('_'))}[-.]?([0-9]+)", column, re.IGNORECASE)
    return match[1] if match and prefix.endswith("_") else None


def _suffix(column: str, prefix: str) -> str | None:
    """What follows the prefix in a header, in its own case. A space may stand for an underscore."""
    pattern = re.escape(prefix).replace("_", "[_ ]")
    match = re.fullmatch(f"{pattern}(.+)", column.strip(), re.IGNORECASE | re.DOTALL)
    return match[1].strip() if match else None
