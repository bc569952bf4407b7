"""Adds up the prices of 400,000 orders, and reads them all first."""

import csv


def orders():
    return csv.reader(f"{n},customer {n},9.50" for n in range(400_000))


def read():
    return list(orders())


print(sum(float(price) for _, _, price in read()))
