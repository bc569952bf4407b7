"""The programs of pss.py. `python pss_programs.py NAME` builds some data, says "ready", and then goes on
working on it lightly until its stdin ends."""

import gc
import random
import select
import sys
import time

PROGRAMS = {}


def program(build):
    PROGRAMS[build.__name__] = build
    return build


def light_work(_=None):
    time.sleep(0.01)
    return len([str(number) for number in range(1000)])


@program
def nearly_nothing():
    return [str(number) for number in range(1000)]


@program
def records():
    return [{"id": n, "name": f"customer {n}", "tags": [n, n / 2]} for n in range(1_000_000)]


@program
def medium_strings():
    """Each is just too large for pymalloc, and for an entry of the core's index."""
    return [f"{n:0600}" for n in range(600_000)]


@program
def free_and_refill():
    pages = [b"x" * (50_000 + n) for n in range(6000)]
    del pages
    return ["y" * 400 + str(n) for n in range(650_000)]


@program
def evict_and_refill():
    """Small objects are freed in no order, as from a cache, and large blocks take their place."""
    cache = [f"{n:0{n % 400}}" for n in range(1_300_000)]
    random.Random(0).shuffle(cache)
    del cache
    return [b"x" * 1_000_000 for _ in range(350)]


@program
def xml_tree():
    from xml.etree import ElementTree

    orders = "".join(
        f'<order id="{n}"><item price="{n}.50">kettle {n}</item></order>' for n in range(300_000)
    )
    return ElementTree.fromstring(f"<orders>{orders}</orders>")


@program
def sqlite_table():
    import sqlite3

    database = sqlite3.connect(":memory:")
    database.execute("create table orders (id integer primary key, note)")
    database.executemany("insert into orders values (?, ?)", ((n, "n" * 200) for n in range(1_000_000)))
    return database


@program
def numpy_arrays():
    import numpy

    return [numpy.arange(100_000) * 2.0 for _ in range(400)]


@program
def threads():
    from concurrent.futures import ThreadPoolExecutor

    def chunk(start):
        return [(n, str(n)) for n in range(start, start + 100_000)]

    executor = ThreadPoolExecutor(8)
    return executor, list(executor.map(chunk, range(0, 2_000_000, 100_000)))


@program
def fork_pool():
    """Four workers share a table that they never read."""
    import multiprocessing

    table = [f"{n:0700}" for n in range(150_000)], [[n] for n in range(1_000_000)]
    gc.freeze()
    pool = multiprocessing.get_context("fork").Pool(4)
    pool.map(light_work, range(40), 1)
    return table, pool


def preloaded_shop():
    """For `gunicorn --preload`: the Django shop, with a table that is frozen before the workers are forked."""
    import django_shop
    from django.core.wsgi import get_wsgi_application

    django_shop.fill_database()
    django_shop.TABLE = [{"id": n, "tags": [n, str(n)]} for n in range(500_000)]
    application = get_wsgi_application()
    django_shop.serve(application, 1)
    gc.collect()
    gc.freeze()
    return application


if __name__ == "__main__":
    data = PROGRAMS[sys.argv[1]]()
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        light_work()
