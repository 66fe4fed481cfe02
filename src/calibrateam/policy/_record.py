"""What a policy remembers of the log that it was planned on."""

import base64
import hashlib
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.stored import Stored, Vector, require
from ..data import ReviewLog

QUANTILES = np.linspace(0, 1, 21)
_MOST_REMEMBERED = 50_000
_BYTES_EACH = 2
_N_HASHES = 7
"""With 16 bits for each item, about one other item in 1,400 is taken for a remembered one."""


class PlanningRecord(Stored):
    """Enough to tell whether items were fitted on, and whether their scores are like the plan's. It names no item."""

    n_items: int = Field(ge=0)
    n_truths: int = Field(ge=0)
    fingerprints: str = Field(min_length=4)
    """A Bloom filter, in base 64, of the items that had a truth."""
    remembered_share: float = Field(gt=0, le=1)
    """Of those items. It is below 1 only for a long log, on which a fit flatters itself little."""
    confidence_quantiles: Vector
    """Of the logged scores' top probability, at `QUANTILES`."""
    top_class_shares: Vector
    model_version: str | None = None
    """The one that the log's items named."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.confidence_quantiles) == len(QUANTILES), "has the wrong number of quantiles")
        require(len(self._bits) > 0, "has no fingerprints")
        return self

    @classmethod
    def of(cls, log: ReviewLog) -> Self:
        known = np.flatnonzero(log.truth != MISSING)
        share = min(1, _MOST_REMEMBERED / max(len(known), 1))
        hashes = _hashes(log, known)
        hashes = hashes[hashes[:, 0] < share]
        bits = np.zeros(8 * _BYTES_EACH * max(len(hashes), 8), bool)
        bits[(hashes[:, 1:] * len(bits)).astype(np.int64)] = True
        return cls(
            n_items=len(log),
            n_truths=len(known),
            fingerprints=base64.b64encode(np.packbits(bits).tobytes()).decode(),
            remembered_share=share,
            confidence_quantiles=np.quantile(log.probs.max(axis=1), QUANTILES),
            top_class_shares=np.bincount(log.probs.argmax(axis=1), minlength=len(log.classes)) / len(log),
            model_version=log.model_versions[0] if len(log.model_versions) == 1 else None,
        )

    def fitted_on(self, log: ReviewLog) -> Bools:
        """The items of a log whose truth the plan had, as far as they are remembered."""
        fitted, known = np.zeros(len(log), bool), np.flatnonzero(log.truth != MISSING)
        hashes = _hashes(log, known)
        present = self._bits[(hashes[:, 1:] * len(self._bits)).astype(np.int64)].all(axis=1)
        fitted[known] = present & (hashes[:, 0] < self.remembered_share)
        return fitted

    @cached_property
    def _bits(self) -> Bools:
        return np.unpackbits(np.frombuffer(base64.b64decode(self.fingerprints, validate=True), np.uint8)).astype(bool)


def _hashes(log: ReviewLog, rows: Ints) -> Floats:
    """Numbers in [0, 1) for each item, from its id and its scores. Ids alone may be used again in another log."""
    names = [""] * len(rows) if log.items.column is None else log.items.names(rows)
    scores = log.probs.max(axis=1)[rows] + (log.probs**2).sum(axis=1)[rows]
    keys = (f"{name}\n{score:.10f}".encode() for name, score in zip(names, scores.tolist(), strict=True))
    digests = b"".join(hashlib.blake2b(key, digest_size=4 * (1 + _N_HASHES)).digest() for key in keys)
    return np.asarray(np.frombuffer(digests, ">u4").reshape(-1, 1 + _N_HASHES) / 2.0**32)
