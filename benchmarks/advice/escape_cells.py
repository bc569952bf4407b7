"""Escapes every cell of a large table for a page."""

from django.utils.html import escape

cells = [escape(f"<order {n}>") for n in range(600_000)]
print(sum(map(len, cells)))
