"""Loads half a million orders, and adds up the total of each city."""

import csv
from collections import Counter
from dataclasses import dataclass


@dataclass
class Order:
    city: str
    state: str
    total: float
    tags: list


def lines():
    for n in range(500_000):
        yield f"City number {n % 50},{('open', 'paid', 'sent')[n % 3]},{n % 9973 / 100}"


def load():
    return [Order(city, state, float(total), []) for city, state, total in csv.reader(lines())]


totals = Counter()
for order in load():
    totals[order.city] += order.total
print(f"{len(totals)} cities")
