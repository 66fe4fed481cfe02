"""Reading one log on which saved cascades are to be judged."""

from collections.abc import Sequence
from dataclasses import replace

from .._base.arrays import MISSING
from .._base.errors import InputError, listing, quote
from ..data import AnswerForm, CascadeLog, Table, Wanted, agreeing_with, read_cascade_log
from ..policy.cascade._deciding import forms_of, price_columns_of, wanted_by_cascade
from ..policy.cascade._file import CascadeFile


def wanted_by_all(policies: Sequence[CascadeFile], wanted: Wanted) -> Wanted:
    """What each one's log was read with. The caller's wishes come first, and then the first policy's."""
    own = [wanted_by_cascade(policy, wanted) for policy in policies]
    return replace(
        own[0],
        columns={role: column for each in reversed(own) for role, column in each.columns.items()},
        lenient={role for each in own for role in each.lenient},
        models=list(
            dict.fromkeys([*(name for each in own for name in each.models), *filter(None, [policies[0].agree_with])])
        ),
        abstentions=tuple(dict.fromkeys(word for each in own for word in each.abstentions)),
        others=(*(name for each in own for name in each.others), *filter(None, (each.stake for each in policies))),
    )


def read_to_judge(policies: Sequence[CascadeFile], table: Table, wanted: Wanted, notes: list[str]) -> CascadeLog:
    """Where the log has no truth, the source that the first was planned to agree with stands for it."""
    if not len(table):
        raise table.error("there are no rows. Give a log with a row for each item, or for each vote.")
    if not any(policy.cascade.sources for policy in policies):
        raise InputError("The cascade asks no source, so there is nothing to judge. Plan again, with dearer mistakes.")
    first, forms = policies[0], dict[str, AnswerForm]()
    for name, form in (pair for policy in policies for pair in forms_of(policy).items()):
        if forms.setdefault(name, form) != form:
            raise InputError(
                f"The cascades take the answers of {quote(name)} in different forms, so one log cannot serve both. "
                "Plan both on the same columns, or give the model another name in one."
            )
    wanted = wanted_by_all(policies, wanted)
    prices = list(dict.fromkeys(column for policy in policies for column in price_columns_of(policy)))
    standing_in = {first.agree_with: forms.get(first.agree_with, "label")} if first.agree_with else {}
    log = read_cascade_log(table, wanted, prices, first.classes, forms | standing_in)
    if lacking := [name for name in forms if not len(log.models[name].answers)]:
        raise table.error(
            f"there is no answer of {listing(lacking)}, which a cascade asks. Add those, in columns such as "
            f"{lacking[0]}_prediction. The columns are {listing(table.columns, 30)}."
        )
    if first.agree_with and (log.log.truth == MISSING).all():
        return agreeing_with(log, first.agree_with, notes)
    return log
