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
    zigzag = np.zeros(count, np.uint64)
    for index, plane in enumerate(np.frombuffer(planes, np.uint8).reshape(-1, count)):
        zigzag |= plane.astype(np.uint64) << np.uint64(8 * index)
    one = np.uint64(1)
    return (zigzag >> one).view(np.int64) ^ -(zigzag & one).view(np.int64)
