"""2:4 structured sparsity: what a sparse matrix instruction keeps of a lane's part of A."""

from __future__ import annotations

import functools
import operator

from cktile_common import lang
from cktile_common.hardware.dtypes import int32
from cktile_common.hardware.matrix import SPARSE_GROUP


def compress(a: lang.Value) -> tuple[lang.Value, lang.Value]:
    """Two elements of every four, and a word with their places. The first zeros fill up a group."""
    x0, x1, x2, x3 = (a[place::SPARSE_GROUP] for place in range(SPARSE_GROUP))
    has0, has1, has2, has3 = (x != 0 for x in (x0, x1, x2, x3))
    is_crowded = (has0 & has1 & (has2 | has3)) | (has2 & has3 & (has0 | has1))
    lang.device_assert(
        ~is_crowded, "a sparse GEMM's A may have only 2 non-zero values in each 4 consecutive k"
    )
    first_is_2, first_is_1 = has2 & has3, has1 & (has2 | has3)
    first = lang.where(first_is_2, x2, lang.where(first_is_1, x1, x0))
    second = lang.where(has3, x3, lang.where(has2, x2, x1))
    first_place = lang.where(first_is_2, 2, lang.cast(int32, first_is_1))
    second_place = lang.where(has3, 3, 1 + lang.cast(int32, has2))
    nibbles = first_place | (second_place << 2)
    word = functools.reduce(operator.or_, (x << (4 * group) for group, x in enumerate(nibbles)))
    return lang.concat([x for pair in zip(first, second, strict=True) for x in pair]), word
