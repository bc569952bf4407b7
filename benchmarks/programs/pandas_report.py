"""Writes a CSV file of sales, reads it back, and reports on it by city and month."""

import numpy as np
import pandas as pd

ROWS = 300_000
random = np.random.default_rng(0)
sales = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, ROWS), "D"),
        "city": [f"city {number}" for number in random.integers(0, 500, ROWS)],
        "amount": random.gamma(2, 20, ROWS).round(2),
    }
)
sales.to_csv("sales.csv", index=False)
sales = pd.read_csv("sales.csv", parse_dates=["day"])
sales["size"] = sales["amount"].apply(lambda amount: "large" if amount > 80 else "small")
report = sales.pivot_table("amount", ["city", sales["day"].dt.month], "size", "sum")
best = sales.groupby("city")[["day", "amount"]].apply(lambda city: city.nlargest(3, "amount"))
print(len(report.to_string()), len(best))
