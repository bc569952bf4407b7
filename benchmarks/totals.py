"""Adds up a column of a table, which it needlessly holds whole."""

import csv


def read():
    return list(csv.reader(f"{n},customer {n % 1000},{n % 97}.50" for n in range(400_000)))


print(sum(float(price) for _, _, price in read()))
