"""Makes a dict an instance of a dataclass with slots, which code that was written for the dict can still read."""

from dataclasses import make_dataclass
from functools import cache


class Record:
    __slots__ = ()

    def keys(self):
        return self.__slots__

    def get(self, key, default=None):
        return getattr(self, key, default)

    def __getitem__(self, key):
        return getattr(self, key)

    def __contains__(self, key):
        return key in self.__slots__


@cache
def class_with(keys):
    return make_dataclass("Record", keys, bases=(Record,), slots=True)


def record(values):
    return class_with(tuple(values))(*(record(one) if type(one) is dict else one for one in values.values()))
