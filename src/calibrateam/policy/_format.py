"""The policy file: versioned JSON that holds plain data only."""

import json
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from .._base.errors import InputError, quote
from .._base.files import PathLike
from .._base.stored import require
from ..data import Feature, RatingScale, ScoreForm, check_renames
from ..teaming._strata import FIRST_FEATURE, Stratum
from ..teaming._team import Team
from ._budget import Cutoff
from ._strategies import StrategyName
from ._terms import SURROGATE, PolicyTerms
from .cascade._file import CascadeFile

FORMAT = "calibrateam-policy"
VERSION = 2
MAX_BYTES = 1 << 29
RUNGS = 100

_REMEDY = "Restore the file from a copy, or run plan again."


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
    scales: dict[str, RatingScale] = Field(default_factory=dict)
    """Of the models that give a bare label or a rating, by name. The first model's name is empty."""
    features: tuple[Feature, ...]
    reviewers: tuple[str, ...]
    team: Team

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(set(self.reviewers)) == len(self.reviewers), "reviewers must be distinct")
        names = [*self.reviewers, *self.models]
        names += [name for feature in self.features for name in (feature.name, *(feature.levels or ()))]
        require(not SURROGATE.search("".join(names)), "a name is not valid Unicode")
        require(len(self.classes) == self.team.n_classes, "the number of classes varies")
        require(len(self.reviewers) == len(self.team.accuracy.skill), "the number of reviewers varies")
        require(self.team.fits_features(len(self.features)), "the number of features varies")
        require(len(self.models) + 1 == len(self.team.scorer.pool), "the number of models varies")
        traits = [limit.column for kind in self.unreviewed for limit in kind.bounds]
        require(max(traits, default=0) < FIRST_FEATURE + len(self.features), "a kind of item names no feature")
        require(self.scales.keys() <= {"", *self.models}, "a scale names no model")
        check_renames(self.columns, self.models)
        return self


AnyPolicyFile: TypeAlias = Annotated[PolicyFile | CascadeFile, Field(discriminator="strategy")]


def policy_schema() -> dict[str, Any]:
    """The JSON Schema of the present format."""
    return TypeAdapter(AnyPolicyFile).json_schema()


def read_policy(path: PathLike) -> PolicyFile | CascadeFile:
    """Load and check a policy file. No code in it is ever run."""
    name = quote(path, 200)
    return parse_policy(_content(path, name), name)


def parse_policy(content: str | bytes, name: str) -> PolicyFile | CascadeFile:
    """The same for a policy's text. Messages call it `name`."""
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name} is damaged or not a policy: it is not complete JSON{where}. {_REMEDY}") from None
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


def _content(path: PathLike, name: str) -> bytes:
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
    return content
