"""Adds up the prices of 400,000 orders, and reads them all first."""

import csv


def read():
    return list(csv.reader(f"{n},customer {n},9.50" for n in range(400_000)))


print(sum(float(price) for _, _, price in read()))
