"""Turns a dict into a dataclass instance with slots, which code that was written for the dict can still use."""

from collections.abc import Mapping
from dataclasses import make_dataclass
from functools import cache


class Record(Mapping):
    __slots__ = ()

    def __getitem__(self, key):
        if key not in self.__slots__:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key, value):
        setattr(self, key, value)

    def __iter__(self):
        return iter(self.__slots__)

    def __len__(self):
        return len(self.__slots__)


@cache
def class_with(keys):
    return make_dataclass("Record", keys, bases=(Record,), slots=True)


def record(values):
    return class_with(tuple(values))(*(record(one) if type(one) is dict else one for one in values.values()))
