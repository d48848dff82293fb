"""Integer columns as byte planes, which compress far better than varints."""

import numpy as np

from tb_optrace.errors import RecordError
from tb_optrace.model.step import Ints


def pack(values: Ints) -> bytes:
    zigzag = ((values << 1) ^ (values >> 63)).astype("<u8")
    width = (int(zigzag.max(initial=0)).bit_length() + 7) // 8
    return zigzag.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()


def unpack(planes: bytes, count: int) -> Ints:
    if not planes:
        return np.zeros(count, np.int64)
    if not count or len(planes) % count or len(planes) > 8 * count:
        raise RecordError("a column has the wrong length")
    # Most columns fit 32 bits, which halves the memory that each pass goes through.
    width = 4 if len(planes) <= 4 * count else 8
    *lower, top = np.frombuffer(planes, np.uint8).reshape(-1, count)
    zigzag = top.astype(f"u{width}")
    for plane in reversed(lower):
        zigzag <<= 8
        zigzag |= plane
    signed = f"i{width}"
    return np.asarray((zigzag >> 1).view(signed) ^ -(zigzag & 1).view(signed), np.int64)
