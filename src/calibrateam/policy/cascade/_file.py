"""The policy file of a cascade."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..._base.stored import require
from ...data import check_renames
from .._terms import SURROGATE, PolicyTerms
from ._cascade import Cascade


class CascadeFile(PolicyTerms):
    """Everything needed to decide new items by asking priced sources one after another."""

    strategy: Literal["cascade"]
    stated_mistake_cost: float | None = Field(alias="mistake_cost", gt=0, le=1e30)
    """It multiplies the costs, to put them in the unit of the prices. Null where mistakes were given no price."""
    max_spend: float | None = Field(ge=0)
    agree_with: str | None
    """The source whose answers stood for the truth."""
    dropped: tuple[str, ...]
    """The sources that were offered, and did not pay."""
    review_price: Annotated[float, Field(ge=0)] | str = 0.0
    """That of the plan, or its column. A successor needs it even where this cascade asks nobody."""
    cascade: Cascade

    @property
    def mistake_cost(self) -> float:
        return self.stated_mistake_cost or 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        sources = self.cascade.sources
        names = [
            *self.dropped,
            self.agree_with or "",
            str(self.review_price),
            *(source.name + (source.price_column or "") for source in sources),
        ]
        require(not SURROGATE.search("".join(names)), "a name is not valid Unicode")
        require(self.cascade.fits(self.costs), "the number of classes or actions varies")
        check_renames(self.columns, [source.name for source in sources])
        return self
