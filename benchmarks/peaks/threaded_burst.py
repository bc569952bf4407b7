"""Sixteen threads hold their requests and replies at once. Then malloc keeps what they freed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

everyone = threading.Barrier(16)


def handle(number):
    requests = [b"q" * (60_000 + number) for _ in range(200)]  # lean: requests = []
    replies = [b"r" * (30_000 + number) for _ in range(250)]  # lean: replies = []
    everyone.wait()
    time.sleep(0.1)
    return len(requests) + len(replies)


with ThreadPoolExecutor(16) as pool:
    print(sum(pool.map(handle, range(16))))
