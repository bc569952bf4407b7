"""Unpacks many records with the same keys."""

import os

os.environ["MSGPACK_PUREPYTHON"] = "1"  # neither release's extension builds on a current Python

import msgpack

packed = [
    msgpack.packb({"number": n, "customer": f"c{n}", "quantity": n % 9, "is_paid": n % 2 == 0})
    for n in range(150_000)
]
orders = [msgpack.unpackb(one, raw=False) for one in packed]
print(sum(order["quantity"] for order in orders))
