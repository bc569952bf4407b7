"""Pure Python: parses JSON, and builds texts."""

import json

text = json.dumps([{"id": n, "name": f"customer {n}"} for n in range(1000)])
pages = [json.loads(text) for _ in range(500)]  # lean: pass
lines = [f"line {n:0100}" for n in range(600_000)]  # lean: pass
print(len(text))
