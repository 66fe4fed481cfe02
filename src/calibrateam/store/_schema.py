"""The tables of a store. A change here needs a migration; a test compares the two.

Times are seconds since 1970, in UTC.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

REVISION = "0002"
VERSION_TABLE = "calibrateam_version"

metadata = MetaData()
_Number = BigInteger().with_variant(Integer, "sqlite")


def _needed(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _item() -> Column[Any]:
    return Column("number", _Number, ForeignKey("items.number"), primary_key=True, autoincrement=False)


operation = Table(
    "operation",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False, doc="There is one row. Every writer locks it."),
    Column("live", Integer, ForeignKey("policies.id")),
    Column("shadow", Integer, ForeignKey("policies.id")),
    _needed("n_items", BigInteger),
    _needed("n_answers", BigInteger),
    _needed("credit", Double),
    _needed("secret", Text),
    Column("bounds", Text, doc="A JSON object of the bounds that the service was last started with."),
)

TALLIES = (
    *("n_items", "n_reviews", "reviews_allowed", "spend", "n_answered", "expected_mistakes"),
    *("n_shadowed", "n_shadow_differs", "n_shadow_asks", "n_shadow_refused"),
)
"""Running totals for each policy, so that looking at an operation does not read all its items."""

policies = Table(
    "policies",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _needed("json", Text),
    _needed("added_at", Double),
    Column("replaced", Integer, doc="The policy that was live before this one, to which a rollback returns."),
    *(_needed(name, Double) for name in TALLIES),
)

changes = Table(
    "changes",
    metadata,
    Column("id", Integer, primary_key=True),
    _needed("kind", Text),
    Column("policy", Integer, ForeignKey("policies.id"), nullable=False),
    _needed("at", Double),
)

items = Table(
    "items",
    metadata,
    Column("number", _Number, primary_key=True, autoincrement=False, doc="In the order of arrival, from 1."),
    Column("item", Text, nullable=False, unique=True),
    Column("is_numeric", Boolean, nullable=False, doc="Whether the id was given as a number."),
    Column("fields", Text, nullable=False, doc="A JSON object of the item's own columns, scores included."),
    _needed("is_erased", Boolean),
    Column("policy", Integer, ForeignKey("policies.id"), nullable=False),
    _needed("received_at", Double),
    # The present decision.
    _needed("action", Text),
    Column("source", Text, doc="Whom it waits for: a model, or human."),
    _needed("label", Text),
    _needed("confidence", Double),
    Column("probs", Text, nullable=False, doc="A JSON list, in the order of the policy's classes."),
    _needed("priority", Double),
    _needed("spend", Double),
    Column("answer_number", BigInteger, doc="In the order in which answers became final, from 1."),
    Column("answered_at", Double),
    # The lots, which are empty until they are drawn.
    Column("on_merit", Boolean),
    Column("lucky", Boolean),
    Column("random_chance", Double),
    Column("audit", Boolean),
    Column("truth_prob", Double),
    Column("truth_floor", Double),
    Column("models_on_merit", Text, doc="A JSON list of the models that had been called when the policy stopped."),
)
Index("items_answered", items.c.answer_number, unique=True)
Index("items_audited", items.c.policy, items.c.number, sqlite_where=items.c.audit == 1, postgresql_where=items.c.audit)

votes = Table(
    "votes",
    metadata,
    _item(),
    Column("reviewer", Text, primary_key=True, doc="Empty where none was named."),
    Column("turn", Integer, primary_key=True, autoincrement=False, doc="It tells apart votes without a name."),
    _needed("label", Text),
    Column("fields", Text, nullable=False, doc="A JSON object of what else the person said, such as how sure."),
    _needed("at", Double),
)

truths = Table("truths", metadata, _item(), _needed("label", Text), _needed("auditor", Text), _needed("at", Double))

extra_audits = Table(
    "extra_audits",
    metadata,
    _item(),
    Column("draw", Integer, primary_key=True, autoincrement=False, doc="From 1. Each lists all that had a chance."),
    Column("chance", Double, nullable=False, doc="That of being drawn, if no earlier audit had the item."),
    _needed("is_drawn", Boolean),
    Column(
        "place", Double, doc="Of a drawn item that had a truth already: where in the queue, in (0, 1], it would be."
    ),
)

tasks = Table(
    "tasks",
    metadata,
    _item(),
    Column("kind", Text, primary_key=True, doc="review or audit. A task is deleted when it is done."),
    _needed("priority", Double),
    _needed("created_at", Double),
    Column("holder", Text),
    Column("held_until", Double),
)
Index("tasks_in_order", tasks.c.kind, tasks.c.priority)
Index("tasks_held", tasks.c.holder)

handouts = Table(
    "handouts",
    metadata,
    _item(),
    Column("person", Text, primary_key=True, doc="Nobody is handed an item twice, as a review or as an audit."),
    _needed("kind", Text),
    _needed("is_skipped", Boolean),
    _needed("at", Double),
)

people = Table(
    "people",
    metadata,
    Column("name", Text, primary_key=True),
    _needed("is_auditor", Boolean),
    Column("key_digest", Text, unique=True, doc="The SHA-256 of their key. Empty once it is revoked."),
    _needed("added_at", Double),
)

studio = Table(
    "studio",
    metadata,
    Column(
        "project", Text, primary_key=True, doc="The address of a project in Label Studio. There is one row or none."
    ),
    Column("active_at", Double, nullable=False, doc="When a worker last tried to deal with it."),
    Column("read_until", Text, doc="The time, on Label Studio's clock, up to which its changes have been read."),
)

studio_tasks = Table(
    "studio_tasks",
    metadata,
    _item(),
    Column("task", BigInteger, doc="Its id in Label Studio. Empty until it has been seen there."),
    Column("is_open", Boolean, nullable=False, doc="Whether it is on offer there, or has yet to be deleted."),
    _needed("checked_at", Double),
    Column("counted", Text, nullable=False, doc="A JSON list of the annotations that have become votes."),
)
Index("studio_tasks_by_id", studio_tasks.c.task)
Index("studio_tasks_open", studio_tasks.c.is_open)
