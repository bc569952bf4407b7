"""Polars has an allocator and threads of its own."""

import polars

ids = polars.select(id=polars.int_range(0, 10_000_000))
prices = ids.select(net=polars.col("id") * 0.37, tax=polars.col("id") * 0.07)  # lean: pass
names = ids.select(polars.col("id").cast(polars.String) + "@customers.example.org")  # lean: pass
print(ids["id"].sum())
