"""What every kind of policy file holds."""

import json
import re
from typing import Literal, Self

from pydantic import Field, model_validator

from .._base.stored import Stored, require
from ..teaming._costs import Costs
from ._guarantee import Guarantee
from ._record import PlanningRecord

SURROGATE = re.compile("[\ud800-\udfff]")


class PolicyTerms(Stored):
    """What every kind of policy holds."""

    format: Literal["calibrateam-policy"] = "calibrateam-policy"
    version: Literal[2] = 2
    strategy: str
    budget: float | None = Field(ge=0, le=1)
    classes: tuple[str, ...]
    actions: tuple[str, ...]
    costs: Costs
    columns: dict[str, str]
    """The renamings that the log was read with."""
    abstentions: tuple[str, ...]
    stake: str | None
    cluster: str | None
    """Deciding does not need it. An audit or an estimate of the policy does."""
    guarantee: Guarantee | None = None
    """What was certified. `costs` may then lean towards a class, and the user's own are in here."""
    planned_on: PlanningRecord | None = None
    """None for a policy that was first saved in format 1."""

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        for name in ("classes", "actions"):
            require(len(set(getattr(self, name))) == len(getattr(self, name)), f"{name} must be distinct")
        names = [*self.classes, *self.actions, *self.abstentions, self.stake or "", self.cluster or ""]
        require(
            not SURROGATE.search("".join([*names, *self.columns, *self.columns.values()])),
            "a name is not valid Unicode",
        )
        require(len(self.actions) == self.costs.n_actions, "the number of actions varies")
        shares = self.classes if self.planned_on is None else self.planned_on.top_class_shares
        require(len(shares) == len(self.classes) == self.costs.n_classes, "the number of classes varies")
        return self

    @property
    def stated_costs(self) -> Costs:
        """The costs as the user gave them."""
        return self.costs if self.guarantee is None else self.guarantee.stated_costs

    def to_json(self) -> str:
        """One line for each top-level field, so that the short ones can be read and compared."""
        fields = self.model_dump(mode="json", by_alias=True)
        lines = (f' "{name}": {json.dumps(value, allow_nan=False)}' for name, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"
