"""Stands for a service: it handles requests, and remembers the latest, until its input is closed."""

import select
import sys
from collections import deque

RECENT = deque(maxlen=20_000)


def handle(number):
    RECENT.append({"number": number, "text": f"request {number}"})


print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    for number in range(1000):
        handle(number)
