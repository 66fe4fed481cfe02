"""The first format of a store. Like every migration, it is never edited once released."""

import secrets
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text, column

revision = "0001"
down_revision = None

_Number = BigInteger().with_variant(Integer, "sqlite")


def _needed(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _item() -> Column[Any]:
    return Column("number", _Number, ForeignKey("items.number"), primary_key=True, autoincrement=False)


def _policy(name: str, *, nullable: bool) -> Column[Any]:
    return Column(name, Integer, ForeignKey("policies.id"), nullable=nullable)


def upgrade() -> None:
    op.create_table(
        "policies",
        Column("id", Integer, primary_key=True, autoincrement=False),
        *_needed(Text, "json"),
        *_optional(Integer, "replaced"),
        *_needed(Double, "added_at", "n_items", "n_reviews", "reviews_allowed", "spend", "n_answered"),
        *_needed(Double, "expected_mistakes", "n_shadowed", "n_shadow_differs", "n_shadow_asks", "n_shadow_refused"),
    )
    operation = op.create_table(
        "operation",
        Column("id", Integer, primary_key=True, autoincrement=False),
        _policy("live", nullable=True),
        _policy("shadow", nullable=True),
        *_needed(BigInteger, "n_items", "n_answers"),
        *_needed(Double, "credit"),
        *_needed(Text, "secret"),
    )
    op.bulk_insert(operation, [{"id": 1, "n_items": 0, "n_answers": 0, "credit": 0, "secret": secrets.token_hex(32)}])
    op.create_table(
        "changes",
        Column("id", Integer, primary_key=True),
        *_needed(Text, "kind"),
        _policy("policy", nullable=False),
        *_needed(Double, "at"),
    )
    op.create_table(
        "items",
        Column("number", _Number, primary_key=True, autoincrement=False),
        Column("item", Text, nullable=False, unique=True),
        _policy("policy", nullable=False),
        *_needed(Boolean, "is_numeric", "is_erased"),
        *_needed(Double, "received_at", "confidence", "priority", "spend"),
        *_optional(BigInteger, "answer_number"),
        *_optional(Boolean, "on_merit", "lucky", "audit"),
        *_optional(Double, "answered_at", "random_chance", "truth_prob", "truth_floor"),
        *_optional(Text, "source", "models_on_merit"),
        *_needed(Text, "action", "label", "probs", "fields"),
    )
    audited = column("audit", Boolean)
    op.create_index("items_answered", "items", ["answer_number"], unique=True)
    op.create_index("items_audited", "items", ["policy", "number"], sqlite_where=audited == 1, postgresql_where=audited)
    op.create_table(
        "votes",
        _item(),
        Column("reviewer", Text, primary_key=True),
        Column("turn", Integer, primary_key=True, autoincrement=False),
        *_needed(Text, "label", "fields"),
        *_needed(Double, "at"),
    )
    op.create_table("truths", _item(), *_needed(Text, "label", "auditor"), *_needed(Double, "at"))
    op.create_table(
        "tasks",
        _item(),
        Column("kind", Text, primary_key=True),
        *_needed(Double, "priority", "created_at"),
        *_optional(Text, "holder"),
        *_optional(Double, "held_until"),
    )
    op.create_index("tasks_in_order", "tasks", ["kind", "priority"])
    op.create_index("tasks_held", "tasks", ["holder"])
    op.create_table(
        "handouts",
        _item(),
        Column("person", Text, primary_key=True),
        *_needed(Text, "kind"),
        *_needed(Boolean, "is_skipped"),
        *_needed(Double, "at"),
    )
    op.create_table(
        "people",
        Column("name", Text, primary_key=True),
        *_needed(Boolean, "is_auditor"),
        Column("key_digest", Text, unique=True),
        *_needed(Double, "added_at"),
    )
    op.create_table(
        "studio",
        Column("project", Text, primary_key=True),
        *_needed(Double, "active_at"),
        *_optional(Text, "read_until"),
    )
    op.create_table(
        "studio_tasks",
        _item(),
        *_optional(BigInteger, "task"),
        *_needed(Boolean, "is_open"),
        *_needed(Double, "checked_at"),
        *_needed(Text, "counted"),
    )
    op.create_index("studio_tasks_by_id", "studio_tasks", ["task"])
    op.create_index("studio_tasks_open", "studio_tasks", ["is_open"])
