"""Reads a CSV file, copies selections of it, and joins it with itself."""

import os

import pandas

if not os.path.exists("orders.csv"):
    with open("orders.csv", "w") as file:
        file.write("id,status,price,note\n")
        file.writelines(f"{n},{n % 4},{n % 997}.25,leave it at door {n % 997}\n" for n in range(1_000_000))

orders = pandas.read_csv("orders.csv")
selections = [orders[orders["status"] != n].copy() for n in range(4)]  # lean: pass
year = pandas.concat([orders[["id", "status", "price"]]] * 12, ignore_index=True)  # lean: pass
