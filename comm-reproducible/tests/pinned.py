"""Prints the table in suite/pinned.rs, from an implementation that shares nothing with the crate."""

import math
import struct
from fractions import Fraction


def values(count, spread):
    state = count
    for _ in range(count):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield math.ldexp((state >> 11) - 2**52, (state >> 3) % 256 % spread - 52 - spread // 2)


def single(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def tree(xs, rounded):
    if len(xs) == 1:
        return xs[0]
    half = 1 << ((len(xs) - 1).bit_length() - 1)
    return rounded(tree(xs[:half], rounded) + tree(xs[half:], rounded))


def exact_single(xs):
    total = sum(map(Fraction, xs))
    unit = Fraction(2) ** (math.frexp(total)[1] - 24)
    return float(round(total / unit) * unit)


for count, spread in [(3, 1), (1000, 1), (4097, 20), (65536, 3), (100003, 100)]:
    row = []
    for code, rounded, exact in [(">d", float, math.fsum), (">f", single, exact_single)]:
        xs = [rounded(x) for x in values(count, spread)]
        products = [rounded(x * (rounded(1 - x))) for x in xs]
        sums = [tree(xs, rounded), tree(products, rounded), exact(xs), exact(products)]
        row.append('"' + " ".join(struct.pack(code, s).hex().upper() for s in sums) + '"')
    print(f"    ({count}, {spread}, {row[0]}, {row[1]}),")
