"""One tuple dies, and the next takes its block from a free list and leaks. Which line is blamed?"""

import time

KEPT = []


def handle(n):
    len((n, None))
    KEPT.append((None, n))


for _ in range(300):
    for _ in range(1000):
        handle("request")
    time.sleep(0.01)
