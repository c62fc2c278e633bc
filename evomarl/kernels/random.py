"""Counter-based random numbers: a draw depends on its key, never on which thread makes it.

A stream is SplitMix64 (Steele, Lea and Flood 2014), held in a one-element uint64 array.
"""

import hashlib
import math

import numpy as np

from evomarl.kernels.primitives import Array, Scalar

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def derive_seed(*parts: int | str) -> int:
    """An independent 63-bit seed for each purpose and counter. For the host, not for kernels."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def mix(bits: Scalar) -> Scalar:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


def stream_key(seed: int, major: int, minor: int) -> Scalar:
    """Names the stream of, say, one step of one episode, or one trial of a generation."""
    return mix(mix(np.uint64(seed) + np.uint64(major) * _GOLDEN) + np.uint64(minor))


def start_stream(rng: Array, seed: int, major: int, minor: int) -> None:
    rng[0] = stream_key(seed, major, minor)


def jump_to(rng: Array, key: Scalar, draws: int) -> None:
    """Point `rng` at a stream as it would be after this many draws."""
    rng[0] = key + np.uint64(draws) * _GOLDEN


def next_bits(rng: Array) -> Scalar:
    rng[0] += _GOLDEN
    return mix(rng[0])


def uniform(rng: Array) -> float:
    """A float64 in [0, 1)."""
    return np.int64(next_bits(rng) >> np.uint64(11)) * 2.0**-53


def uniform32(rng: Array) -> Scalar:
    """A float32 in [0, 1)."""
    return np.float32(np.int32(next_bits(rng) >> np.uint64(40))) * np.float32(2.0**-24)


def either_side(draw: Scalar, bound: float) -> Scalar:
    """Stretch a float32 draw from [0, 1) to [-bound, bound)."""
    return np.float32(bound) * (np.float32(2) * draw - np.float32(1))


def below(rng: Array, limit: int) -> Scalar:
    """An integer in [0, limit), for a limit under 2**32."""
    return np.int64(((next_bits(rng) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


def normal(rng: Array) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(rng)))
    return radius * math.cos(2.0 * math.pi * uniform(rng))


def _shifted(bits: Scalar, places: int) -> Scalar:
    return np.int32(np.uint32(bits) >> np.uint32(places))


def column_uniform(key: Scalar, column: int) -> Scalar:
    """A float32 in [0, 1) for each column of a row, from Wellons's lowbias32 hash.

    The casts keep every step in 32 bits, so that a loop over columns does eight at a time.
    """
    bits = np.int32(np.int32(key) + np.int32(column))
    bits = np.int32(np.int32(bits ^ _shifted(bits, 16)) * np.int32(0x7FEB352D))
    bits = np.int32(np.int32(bits ^ _shifted(bits, 15)) * np.int32(-0x7B935975))
    return np.float32(_shifted(bits, 8)) * np.float32(2.0**-24)
