"""The random streams and the exponential, from their definitions in docs/algorithm.md."""

import hashlib


def create_root_stream(seed):
    return int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8], "big")


def derive_stream(stream, *path):
    """Follows a path of output numbers, each output seeding the next SplitMix64 generator."""
    for number in path:
        z = (stream + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        stream = z ^ z >> 31
    return stream


def draw_integer(stream, number, n_options):
    return derive_stream(stream, number) // 2**32 * n_options // 2**32


def shuffle_items(items, stream):
    items = list(items)
    for i in range(len(items)):
        j = i + draw_integer(stream, i, len(items) - i)
        items[i], items[j] = items[j], items[i]
    return items


def approximate_exp(x):
    power = 1 + x / 1024
    for _ in range(10):
        power = power * power
    return power
