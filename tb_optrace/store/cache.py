"""Decoded records and finished analyses, within a budget of bytes."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import cachetools

DEFAULT_BYTES = 384 * 2**20

T = TypeVar("T")


class Cache:
    """Safe to share between threads. Each value is made once, however many ask at once."""

    def __init__(self, max_bytes: int = DEFAULT_BYTES) -> None:
        self._entries = cachetools.LRUCache[Hashable, tuple[Any, int]](max_bytes, lambda e: e[1])
        self._making: set[Hashable] = set()
        self._changed = threading.Condition()

    @property
    def size_in_bytes(self) -> int:
        return int(self._entries.currsize)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        with self._changed:
            self._changed.wait_for(lambda: key not in self._making)
            if key in self._entries:
                return cast(T, self._entries[key][0])
            self._making.add(key)
        try:
            value = make()
            entry = (value, size(value))
            with self._changed:
                if entry[1] <= self._entries.maxsize:
                    self._entries[key] = entry
            return value
        finally:
            with self._changed:
                self._making.discard(key)
                self._changed.notify_all()
