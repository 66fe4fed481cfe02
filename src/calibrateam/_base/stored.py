"""The base of everything that a policy stores: frozen, validated plain data that may hold arrays."""

from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from .arrays import Floats, Ints

LARGEST = 1e100
"""No stored number is larger, so that products of stored numbers cannot overflow."""

LARGEST_IN_SINGLE = 1e8
"""The same for the weights of scores, which may be worked out in single precision."""


class Stored(BaseModel):
    """Learned numbers together with the arithmetic that applies them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.model_dump() == other.model_dump()


def require(condition: object, message: str) -> None:
    """Fail a stored part's validation unless the condition holds."""
    if not condition:
        raise ValueError(message)


def _array(value: Any, ndim: int, dtype: type, largest: float = LARGEST) -> NDArray[Any]:
    array = np.array(value, order="C")
    kinds = "iu" if dtype is np.int64 else "iuf"
    require(array.size == 0 or array.dtype.kind in kinds, "must hold numbers of the right type")
    if array.size == 0 and array.ndim < ndim:
        array = array.reshape((0,) * ndim)
    require(array.ndim == ndim, f"must have {ndim} dimension(s)")
    array = array.astype(dtype, copy=False)
    require((np.abs(array) <= largest).all(), f"must hold numbers no larger than {largest:g}")
    array.flags.writeable = False
    return array


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


_AS_LIST = PlainSerializer(lambda array: array.tolist())

Vector: TypeAlias = Annotated[
    Floats,
    PlainValidator(partial(_array, ndim=1, dtype=np.float64)),
    _AS_LIST,
    WithJsonSchema(_list_of({"type": "number"})),
]
Matrix: TypeAlias = Annotated[
    Floats,
    PlainValidator(partial(_array, ndim=2, dtype=np.float64)),
    _AS_LIST,
    WithJsonSchema(_list_of(_list_of({"type": "number"}))),
]
Weights: TypeAlias = Annotated[
    Floats,
    PlainValidator(partial(_array, ndim=1, dtype=np.float64, largest=LARGEST_IN_SINGLE)),
    _AS_LIST,
    WithJsonSchema(_list_of({"type": "number"})),
]
Indices: TypeAlias = Annotated[
    Ints,
    PlainValidator(partial(_array, ndim=1, dtype=np.int64)),
    _AS_LIST,
    WithJsonSchema(_list_of({"type": "integer"})),
]
