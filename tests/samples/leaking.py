"""The program behind leaks-2.aprof, which `aprof --enable --leaks -o` saved."""

import time

KEPT = []
for _ in range(1000):
    KEPT.append(bytes(1000))
    time.sleep(0.002)
