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
        yield f"Municipality {n % 50:04},{('open', 'paid', 'sent')[n % 3]},{n / 100}"


def main():
    orders, totals = [], Counter()
    for city, state, total in csv.reader(lines()):
        orders.append(Order(city, state, float(total), []))
    for order in orders:
        totals[order.city] += order.total
    print(f"{len(totals)} cities")


main()
