"""The policy file: versioned JSON that holds plain data only."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from .._base.errors import InputError, quote
from .._base.files import PathLike
from .._base.stored import Stored, require
from ..data import Feature, ScoreForm, check_renames
from ..teaming._costs import Costs
from ..teaming._strata import FIRST_FEATURE, Stratum
from ..teaming._team import Team
from ._budget import Cutoff
from ._guarantee import Guarantee
from ._record import PlanningRecord
from ._strategies import StrategyName
from .cascade._cascade import Cascade

FORMAT = "calibrateam-policy"
VERSION = 2
MAX_BYTES = 1 << 29
RUNGS = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
_REMEDY = "Restore the file from a copy, or run plan again."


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
            not _SURROGATE.search("".join([*names, *self.columns, *self.columns.values()])),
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


class PolicyFile(PolicyTerms):
    """Everything needed to decide new items by one model and its reviewers."""

    strategy: StrategyName
    review_cost: float = Field(ge=0)
    worthwhile: Cutoff
    """Below this priority a review does not pay."""
    ladder: tuple[Cutoff, ...] = Field(min_length=RUNGS + 1, max_length=RUNGS + 1)
    """The cutoffs that spend none, a hundredth, and so on up to all of the planned budget."""
    unreviewed: tuple[Stratum, ...] = Field(alias="unreached")
    """The kinds of item that nobody in the log reviewed."""
    scores: ScoreForm
    models: tuple[str, ...]
    features: tuple[Feature, ...]
    reviewers: tuple[str, ...]
    team: Team

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(set(self.reviewers)) == len(self.reviewers), "reviewers must be distinct")
        names = [*self.reviewers, *self.models]
        names += [name for feature in self.features for name in (feature.name, *(feature.levels or ()))]
        require(not _SURROGATE.search("".join(names)), "a name is not valid Unicode")
        require(len(self.classes) == self.team.n_classes, "the number of classes varies")
        require(len(self.reviewers) == len(self.team.accuracy.skill), "the number of reviewers varies")
        require(self.team.fits_features(len(self.features)), "the number of features varies")
        require(len(self.models) + 1 == len(self.team.scorer.pool), "the number of models varies")
        traits = [limit.column for kind in self.unreviewed for limit in kind.bounds]
        require(max(traits, default=0) < FIRST_FEATURE + len(self.features), "a kind of item names no feature")
        check_renames(self.columns, self.models)
        return self


class CascadeFile(PolicyTerms):
    """Everything needed to decide new items by asking priced sources one after another."""

    strategy: Literal["cascade"]
    mistake_cost: float = Field(gt=0, le=1e30)
    """It multiplies the costs, to put them in the unit of the prices."""
    max_spend: float | None = Field(ge=0)
    agree_with: str | None
    """The source whose answers stood for the truth."""
    dropped: tuple[str, ...]
    """The sources that were offered, and did not pay."""
    cascade: Cascade

    @model_validator(mode="after")
    def _check(self) -> Self:
        sources = self.cascade.sources
        names = [
            *self.dropped,
            self.agree_with or "",
            *(source.name + (source.price_column or "") for source in sources),
        ]
        require(not _SURROGATE.search("".join(names)), "a name is not valid Unicode")
        require(self.cascade.fits(self.costs), "the number of classes or actions varies")
        check_renames(self.columns, [source.name for source in sources])
        return self


AnyPolicyFile: TypeAlias = Annotated[PolicyFile | CascadeFile, Field(discriminator="strategy")]


def policy_schema() -> dict[str, Any]:
    """The JSON Schema of the present format."""
    return TypeAdapter(AnyPolicyFile).json_schema()


def read_policy(path: PathLike) -> PolicyFile | CascadeFile:
    """Load and check a policy file. No code in it is ever run."""
    name = quote(path, 200)
    fields = _read_json(path, name)
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{name} is not a calibrateam policy. Give the policy.json that plan wrote.")
    version = fields.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"The policy {name} is damaged: it has no valid version. {_REMEDY}")
    if version > VERSION:
        raise InputError(
            f"The policy {name} has format version {quote(version)}, which is newer than this calibrateam can read "
            f"(up to {VERSION}). Upgrade calibrateam."
        )
    try:
        return (CascadeFile if fields.get("strategy") == "cascade" else PolicyFile).model_validate(_migrated(fields))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = quote(".".join(map(str, first["loc"])) or "top level", 120)
        problem = quote(first["msg"].removeprefix("Value error, "), 200)
        raise InputError(f"The policy {name} is damaged at {place}: {problem}. {_REMEDY}") from None


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """A policy of any version in the fields of the present one. Format 2 only adds fields that may be absent."""
    return fields | {"version": VERSION}


def _read_json(path: PathLike, name: str) -> Any:
    try:
        with Path(path).open("rb") as file:
            too_large = Path(path).stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES)
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "that is no file name"
        raise InputError(f"Cannot read the policy {name}: {reason}. Give the policy.json that plan wrote.") from None
    if too_large:
        raise InputError(
            f"{name} is over {MAX_BYTES >> 20} MB, too large for a policy. Give the policy.json that plan wrote."
        )
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name} is damaged or not a policy: it is not complete JSON{where}. {_REMEDY}") from None
