"""Extra audits of two policies' disagreements, and the bounds that the service watches."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("operation", Column("bounds", Text))
    number = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "extra_audits",
        Column("number", number, ForeignKey("items.number"), primary_key=True, autoincrement=False),
        Column("draw", Integer, primary_key=True, autoincrement=False),
        Column("chance", Double, nullable=False),
        Column("is_drawn", Boolean, nullable=False),
        Column("place", Double),
    )
