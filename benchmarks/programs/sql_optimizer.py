"""Parses, optimizes and translates queries with sqlglot."""

import sqlglot
from sqlglot.optimizer import optimize

SCHEMA = {
    "orders": {"id": "INT", "customer": "INT", "total": "DOUBLE", "day": "DATE"},
    "customers": {"id": "INT", "city": "TEXT"},
}
QUERY = """
WITH recent AS (SELECT * FROM orders WHERE day > DATE '2024-01-01' AND total > {number} + 1)
SELECT city, SUM(total) AS spent FROM recent JOIN customers ON customers.id = recent.customer
WHERE customer IN (SELECT id FROM customers WHERE city LIKE 'A%') GROUP BY 1 ORDER BY 2 DESC LIMIT 10
"""
for number in range(120):
    optimize(sqlglot.parse_one(QUERY.format(number=number)), SCHEMA).sql(("duckdb", "spark")[number % 2])
