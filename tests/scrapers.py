"""Treats a pprof profile as Grafana Alloy and Parca do, with none of aprof's own code."""

import gzip
from typing import NamedTuple

from report_readers import _message, _packed


class Sample(NamedTuple):
    #: Innermost first.
    functions: tuple[str, ...]
    labels: dict[str, str]
    #: By sample type.
    values: dict[str, int]


class Scraped:
    """Reading a profile also checks it. The field numbers are those of pprof's profile.proto."""

    def __init__(self, body):
        data = gzip.decompress(body)
        profile, self.size = _message(data), len(data)
        text = [one.decode() for one in profile[6]]

        def texts(message):
            return tuple(text[sum(_message(message)[field])] for field in (1, 2))

        self.types = [texts(one) for one in profile[1]]
        self.period_type, self.period = texts(profile[11][0]), profile[12][0]
        self.time, self.duration = sum(profile[9]), sum(profile[10])
        self.comments = " ".join(text[at] for at in profile[13])
        mappings, locations, functions = ([_message(one) for one in profile[field]] for field in (3, 4, 5))
        for table in (mappings, locations, functions):  # Parca refuses any other numbering
            assert [one[1][0] for one in table] == list(range(1, len(table) + 1))
        addresses = [sum(one[3]) for one in locations]
        assert len(set(addresses)) == len(addresses)
        assert all(sum(mappings[0][2]) < address < mappings[0][3][0] for address in addresses)
        names = [text[sum(functions[_message(one[4][0])[1][0] - 1][2])] for one in locations]
        #: By what Alloy tells them apart by: their addresses, and their labels in any order.
        self.samples = {}
        for sample in map(_message, profile[2]):
            stack, labels = [at - 1 for at in _packed(sample[1][0])], sorted(map(texts, sample[3]))
            key = tuple(addresses[at] for at in stack), tuple(labels)
            values = dict(zip((name for name, _ in self.types), _packed(sample[2][0]), strict=True))
            assert key not in self.samples and all(value < 2**63 for value in values.values())
            self.samples[key] = Sample(tuple(names[at] for at in stack), dict(labels), values)


def total(samples, name, function=None, **labels):
    """The sum over the samples that have this function in their stack, and these labels. None is no label."""
    return sum(
        sample.values[name]
        for sample in samples
        if function in (None, *sample.functions)
        and all(sample.labels.get(key) == value for key, value in labels.items())
    )


class Alloy:
    """Subtracts from each sample what it had when it was last seen. What is in use is passed on as it is."""

    def __init__(self):
        self.seen = {}

    def delta(self, body):
        self.latest, passed_on = Scraped(body), []
        assert len(self.latest.samples) <= 16_000 and self.latest.size <= 4 << 20  # Pyroscope's limits
        assert self.latest.time and not self.latest.duration
        for key, sample in self.latest.samples.items():
            before = self.seen.get(key, sample._replace(values={}))
            assert before.functions == sample.functions
            values = dict(sample.values)
            for name in ("alloc_objects", "alloc_space"):
                values[name] -= before.values.get(name, 0)
                assert values[name] >= 0, "Pyroscope would drop this sample"
            self.seen[key] = sample
            passed_on.append(sample._replace(values=values))
        for key in self.seen.keys() - self.latest.samples.keys():  # Parca would show the total falling
            assert not self.seen[key].values["alloc_space"]
        return passed_on
