"""Finding marks in a block of text at the speed of memory, with one bit for each byte."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Bools, Ints

Bits: TypeAlias = NDArray[np.uint64]

_CACHED_BYTES = 2**18


def find(text: bytes, marks: bytes) -> list[Bits]:
    """Where each of some bytes is."""
    array = np.frombuffer(text, np.uint8)
    found = np.zeros((len(marks), -(-len(text) // 64) * 8), np.uint8)
    for start in range(0, len(text), _CACHED_BYTES):
        part = array[start : start + _CACHED_BYTES]
        for index, mark in enumerate(marks):
            if text.find(mark, start, start + _CACHED_BYTES) >= 0:
                packed = np.packbits(part == mark, bitorder="little")
                found[index, start // 8 : start // 8 + len(packed)] = packed
    return list(found.view("<u8"))


def after(bits: Bits) -> Bits:
    """The bytes that follow the marked ones."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> 63
    return moved


def before(bits: Bits) -> Bits:
    """The bytes that precede the marked ones."""
    moved = bits >> np.uint64(1)
    moved[:-1] |= bits[1:] << 63
    return moved


def within(quotes: Bits) -> Bits:
    """The bytes from each opening mark up to the closing one: a running XOR."""
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= -np.bitwise_xor.accumulate(inside >> 63)[:-1]
    return inside


def count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum())


def as_mask(bits: Bits, size: int) -> Bools:
    return np.unpackbits(bits.astype("<u8", copy=False).view(np.uint8), count=size, bitorder="little").view(bool)


def places(bits: Bits) -> Ints:
    """The indices of the marked bytes."""
    words = np.flatnonzero(bits != 0)
    at = np.flatnonzero(as_mask(bits[words], 64 * len(words)))
    return np.asarray(words[at >> 6] * 64 + (at & 63), np.int64)


def line_ends(feeds: Bits, returns: Bits) -> Bits:
    """The last byte of each LF, CRLF and lone CR."""
    return feeds | (returns & ~before(feeds))


def count_lines(text: bytes) -> int:
    return count(line_ends(*find(text, b"\n\r")))
