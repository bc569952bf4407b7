"""A native block stands under what keeps it. The extension's graphs are known, so the answers are exact."""

import ctypes
import json
import re
import textwrap

import pytest
from support import need_module, slow, soak

pytestmark = [
    pytest.mark.core,
    pytest.mark.skipif(hasattr(ctypes.CDLL(None), "__tsan_init"), reason="it knows nothing of a raw clone"),
]
with_glibcs_malloc = pytest.mark.skipif(
    hasattr(ctypes.CDLL(None), "__asan_init") or not hasattr(ctypes.CDLL(None), "malloc_trim"),
    reason="it reads glibc's headers",
)

PRELUDE = """
import aprof, gc
from graphs import Owner, address, block, point, refer, scrub
def same(found, expected): assert found == expected, (found, expected)
def walk():
    global holders, profile
    scrub()
    profile = aprof.aprof_heap()
    holders = [h for h in profile.holders if h.type == "<malloc> in graphs"]
def held(start): return sum(h.bytes for h in holders if h.name.startswith(start))
def retained(name): return sum(h.bytes for h in holders if h.path[1:2] == (f".{name}",) and h.is_retained_by(2))
"""


#: Stale pointers lead to the holes in malloc's heap, and would keep a block there from being called lost.
START = """
import ctypes
malloc = ctypes.CDLL(None).malloc
aprof.aprof_start()
for size in [1000] * 2000 + [48] * 2000: malloc(size)
"""


@pytest.fixture
def run(project, extensions):
    def run(source, start=START):
        project.write("app.py", f"{PRELUDE}{start}\n{textwrap.dedent(source)}\nprint('reached the end')")
        done = project.python("app.py", env=extensions)
        assert (done.stdout, done.stderr) == ("reached the end\n", "")

    return run


def test_shared_cyclic_interior_lost_and_global_blocks(run):
    run("""
        first, second, shared = block(100), block(200), block(300_000)
        point(first, 0, shared), point(second, 3, shared, 123_457)
        A, B = Owner(first), Owner(second, 40)
        ring = [block(1000) for _ in range(3)]
        for at in range(3): point(ring[at], 1, ring[at - 1])
        RING = Owner(ring[1])
        lost = block(48), block(56)  # small, since on a low heap any number may fall inside one
        point(lost[0], 0, lost[1]), point(lost[1], 0, lost[0]), point(lost[0], 1, first)
        kept = block(64), block(9000)
        point(-1, 0, kept[0]), point(kept[0], 2, kept[1])
        NUMBER = address(block(777))
        walk()
        same([retained(name) for name in ("A", "B", "RING")], [100, 200, 3000])
        (both,) = (h for h in holders if h.bytes == 300_000)
        same({both.name, *map("".join, both.other_paths)}, {"__main__.A", "__main__.B"})
        same([held("<lost>"), held("<library> graphs"), held("<malloc>")], [104, 9064, 777])
        BOTH = [A, B]
        del A, B
        walk()
        same(retained("BOTH"), 300_300)
        """)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=soak) for seed in range(2, 30))])
def test_random_graphs_against_a_search_of_their_edges(run, seed):
    run(f"""
        import random
        rng = random.Random({seed})
        sizes = [rng.choice([64, 208, 1008, 5008, 70_000, 1_200_000]) + 16 * n for n in range(120)]
        for size in sizes: block(size)
        edges = [[rng.randrange(120) for _ in range(rng.choice([0, 0, 1, 1, 2]))] for _ in sizes]
        for source, targets in enumerate(edges):
            for word, target in enumerate(targets): point(source, word, target, rng.choice([0, rng.randrange(56)]))
        roots = rng.sample(range(120), 12)
        globals().update((f"OWNER{{n}}", Owner(root)) for n, root in enumerate(roots))
        def reached(starts):
            found = list(starts)
            for source in found: found += {{*edges[source]}} - {{*found}}
            return sum(sizes[number] for number in found)
        walk()
        for n, root in enumerate(roots):
            same(retained(f"OWNER{{n}}"), reached(roots) - reached({{*roots}} - {{root}}))
        same(held("__main__"), reached(roots))
        same(held(""), sum(sizes))
        assert held("<lost>") > 2 / 3 * (sum(sizes) - reached(roots))  # a stale word can point to one
        """)


def test_an_object_that_a_block_keeps_is_under_the_blocks_owner(run):
    run("""
        inner, wrapped, listed = block(64), block(64), block(64)
        refer(inner, 0, bytes(200_000), True)
        OUTER, WRAPPER = Owner(inner), Owner(wrapped)
        refer(wrapped, 0, WRAPPER, False)  # a pointer back, as libxml2's nodes have
        refer(-1, 0, [bytes(300_000)], True)
        walk()
        assert 200_000 < profile.retained_by("__main__.OUTER") < 201_000
        same(retained("WRAPPER"), 64)
        assert 300_000 < profile.retained_by("<library> graphs") < 301_000
        """)


def test_a_table_of_wrappers_keeps_nothing(run):
    run("""
        table, value = block(64), block(50_000)
        TABLE, WRAPPER = Owner(table), Owner(value)
        point(table, 0, value), refer(table, 1, WRAPPER, False)  # as pybind11's does
        registry, other = block(64), block(60_000)
        point(-1, 0, registry), point(registry, 0, other)
        LISTED = Owner(other)
        walk()
        same([retained(name) for name in ("TABLE", "WRAPPER", "LISTED")], [64, 50_000, 60_000])
        """)


def test_a_stale_pointer_in_what_a_library_shares_takes_nothing_from_the_owner(run):
    run("""
        import struct
        front, inner, pages, shared = block(64), block(64), block(80_000), block(96)
        methods = ctypes.cast(malloc, ctypes.c_void_p).value  # any address in a library will do
        ctypes.memmove(address(shared), struct.pack("PII", methods, 2, 1), 16)  # as std::shared_ptr counts
        point(-1, 0, shared), point(front, 0, shared), point(front, 1, inner), point(inner, 0, pages)
        point(shared, 5, pages)
        OWNER = Owner(front)
        walk()
        same(retained("OWNER"), 80_128)
        of_another_library = block(96)
        ctypes.memmove(address(of_another_library), address(shared), 16)
        ctypes.c_void_p.in_dll(ctypes.CDLL(None), "optarg").value = address(of_another_library)
        walk()
        same(held("<library>"), 96)
        """)


@with_glibcs_malloc
def test_a_dangling_pointer_to_one_page_does_not_take_the_whole_structure(run):
    run("""
        front, outer, inner, table, other = block(64), block(64), block(64), block(2408), block(64)
        point(front, 0, outer), point(outer, 0, inner), point(inner, 0, table)
        point(outer, 1, front), point(inner, 1, outer), point(table, 300, inner)
        for slot in range(300):
            point(table, slot, page := block(1000)), point(page, 0, table)
        point(other, 0, page)  # by far the shortest way to the table
        OTHER, OWNER = Owner(other), Owner(front)
        walk()
        same([retained("OTHER"), retained("OWNER")], [64, 3 * 64 + 2408 + 300_000])
        """)


@with_glibcs_malloc
def test_a_stale_copy_of_a_table_takes_nothing_from_the_table(run):
    source = """
        fronts, tables = [block(64) for _ in range(3)], [block(4000) for _ in range(3)]
        for front, table in zip(fronts, tables): point(front, 0, table)
        for slot in range(300):
            point(page := block(1000), 0, fronts[1])
            for table in tables: point(table, slot, page, 512)  # as SQLite's lead to the middle of a page
        BEFORE, OWNER, AFTER = map(Owner, fronts)
        walk()
        same([profile.retained_by(f"__main__.{name}") // 100_000 for name in ("BEFORE", "OWNER", "AFTER")], [0, 3, 0])
        """
    run(source, start="")


@with_glibcs_malloc
def test_a_number_in_the_room_that_malloc_adds_is_not_a_buffers_length(run):
    source = """
        import ctypes, mmap, struct
        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_void_p
        pages = libc.mmap(None, 3_000_000, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0))
        ctypes.memset(pages, 1, 3_000_000)
        pair = struct.pack("PN", pages, 2_050_000)
        described, stale = block(72), block(72)
        ctypes.memmove(address(described) + 8, pair, 16)
        size = libc.malloc_usable_size(ctypes.c_void_p(address(stale)))
        ctypes.memmove(address(stale) + size - 16, pair, 16)
        DESCRIBED, STALE = Owner(described), Owner(stale)
        walk()
        same([profile.retained_by(f"__main__.{name}") // 100_000 for name in ("DESCRIBED", "STALE")], [20, 0])
        """
    run(source, start="")


@slow
@with_glibcs_malloc
def test_a_pointer_that_is_half_overwritten_keeps_nothing(run):
    run("""
        large, other = block(2**32 + 2**20), block(64)  # few of its pages are written
        LARGE, OTHER = Owner(large), Owner(other)
        boundary = (address(large) + 2**19 + 2**32) // 2**32 * 2**32
        ctypes.memmove(address(other), (boundary + 8).to_bytes(8, "little"), 8)
        walk()
        same([retained("LARGE"), retained("OTHER")], [2**32 + 2**20, 64])
        """)


def test_numbers_that_look_like_low_addresses_keep_nothing(run):
    """That takes a Python whose heap lies low, such as Debian's. On others they point nowhere."""
    run("""
        import array
        pages, table = block(50_000), block(8000)
        PAGES, TABLE = Owner(pages), Owner(table)
        first = address(pages) % 2**32
        ctypes.memmove(address(table), array.array("q", range(first, first + 1000)).tobytes(), 8000)
        walk()
        same([retained("PAGES"), retained("TABLE")], [50_000, 8000])
        stamps = block(80_000)
        STAMPS = Owner(stamps)
        round_numbers = array.array("q", range(first - 5_000_000, first + 5_000_000, 1000))
        ctypes.memmove(address(stamps), round_numbers.tobytes(), 80_000)
        walk()
        same([retained("PAGES"), retained("STAMPS")], [50_000, 80_000])
        """)


def test_a_pointer_in_a_packed_struct_keeps_a_block_from_being_called_lost(run):
    run("""
        holder, target = block(64), block(9000)
        HOLDER = Owner(holder)
        ctypes.memmove(address(holder) + 3, address(target).to_bytes(8, "little"), 8)
        walk()
        same([held("<lost>"), held("<malloc>")], [0, 9000])
        """)


def test_a_lost_object_with_a_pointer_back_to_it_is_not_garbage(run):
    run("""
        import ctypes
        owner = Owner(own := block(400_000))
        refer(own, 0, owner, False)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        del owner
        walk()
        same(held("<C code> graphs.Owner"), 400_000)
        """)


@with_glibcs_malloc
def test_blocks_from_before_counting_are_estimates(run):
    source = """
        import threading
        def chain(size, count):
            blocks = [block(size) for _ in range(count)]
            for one, following in zip(blocks, blocks[1:]): point(one, 0, following)
            return Owner(blocks[0])
        SMALL, LARGE, OTHER_ARENA = chain(1000, 900), chain(3_000_000, 1), []
        (thread := threading.Thread(target=lambda: OTHER_ARENA.append(chain(1000, 700)))).start(), thread.join()
        block(2_000_000)
        walk()
        for name, size in ("SMALL", 900_000), ("LARGE", 3_000_000), ("OTHER_ARENA", 700_000):
            assert size <= profile.retained_by(f"__main__.{name}") < 1.02 * size, name
        same({h.type for h in profile.holders if h.estimated and h.path[0] == "__main__"}, {"<malloc>"})
        same(profile.retained_by("<lost>"), 0)  # only what was counted is known to be in use
        """
    run(source, start="")


@with_glibcs_malloc
def test_a_page_that_cannot_be_read_does_not_end_the_walk(run):
    run("""
        import ctypes, mmap
        with open("data", "w+b") as file:
            file.truncate(4 * 4096)
            SHRUNK = mmap.mmap(file.fileno(), 4 * 4096, flags=mmap.MAP_PRIVATE)
            file.truncate(0)
        GUARDED = Owner(guarded := block(40_000))
        page = ctypes.c_void_p((address(guarded) + 8192) & -4096)
        same(ctypes.CDLL(None).mprotect(page, 4096, 0), 0)
        block(48)
        walk()
        same([retained("GUARDED"), held("<lost>")], [40_000, 48])
        """)


@with_glibcs_malloc
def test_a_diff_has_owners_and_has_lost_blocks_only_if_both_walks_looked(run, project):
    source = """
        walk(), profile.save("off.aprof")
        EARLY = Owner(block(3_000_000))
        aprof.aprof_start()
        walk(), profile.save("before.aprof")
        LATE, _ = Owner(block(4_000_000)), block(5_000_000)
        walk(), profile.save("after.aprof")
        """
    run(source, start="")

    def changes(old):
        text = project.python("-m", "aprof", "diff", f"{old}.aprof", "after.aprof").stdout
        return {name: (mark, int(size)) for mark, size, name in re.findall(MEGABYTES_GAINED, text, re.M)}

    assert changes("before") == {"<lost>": ("", 5), "__main__.LATE": ("", 4)}
    assert changes("off") == {"__main__.LATE": ("", 4), "__main__.EARLY": ("~", 3)}


MEGABYTES_GAINED = r"^ *(~?)\+(\d),\d{3},\d{3} +\+\d+ +(<lost>|__main__\S+)"
LEAKS = """
import time
from graphs import Owner, block, point
KEPT, last = [], -1
for _ in range(1000):
    KEPT.append(Owner(block(3000)))
    block(2000)
    point(last, 0, last := block(1000))
    end = time.process_time() + 0.002
    while time.process_time() < end: pass
"""


@pytest.mark.long
def test_only_lost_and_global_blocks_are_blamed_on_the_library(project, extensions):
    project.profile(LEAKS, "--leaks", env=extensions)
    findings = json.loads(project.report("--leaks", "--format", "json"))["leaks"]["findings"]
    assert [one["holder"] for one in findings] == ["__main__.KEPT[*]", "<lost>", "<library> graphs"]
    assert [one["growth"] for one in findings] == pytest.approx([3_040_000, 2_000_000, 1_000_000], rel=0.02)
    text = " ".join(project.report("--leaks").split())
    assert "1,000 graphs.Owner with <malloc> in graphs" in text
    assert text.count("lost: nothing points to this") == text.count("the library itself keeps this") == 1


@slow
def test_the_block_of_a_lost_object_is_in_its_finding(project, extensions):
    source = """
        import ctypes, time
        from graphs import Owner, block
        for _ in range(1000):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Owner(block(5000))))
            time.sleep(0.002)
        """
    project.profile(source, "--leaks", env=extensions)
    (finding,) = json.loads(project.report("--leaks", "--format", "json"))["leaks"]["findings"]
    assert finding["holder"].startswith("<unreferenced>")
    assert finding["growth"] == pytest.approx(5_000_000, rel=0.02)


@with_glibcs_malloc
@pytest.mark.parametrize("start", ["", "aprof.aprof_start()"], ids=["not counting", "counting"])
def test_each_of_several_databases_retains_its_own_pages(run, start):
    """A finished statement keeps pointers to freed blocks, which the next connection then gets."""
    source = """
        import sqlite3
        def database(rows):
            connection = sqlite3.connect(":memory:")
            connection.execute("create table t (x)")
            connection.executemany("insert into t values (?)", [[bytes(500)]] * rows)
            connection.commit()
            return connection
        A, B, C, D = database(16_000), database(8000), database(12_000), database(4000).cursor()
        walk()
        for name, rows in zip("ABCD", (16_000, 8000, 12_000, 4000)):
            assert 500 * rows < profile.retained_by(f"__main__.{name}") < 600 * rows, name
        """
    run(source, start)


#: By name: the module, what makes the value, and the bytes that its library must give it.
VALUES = {
    "arrow": ("pyarrow", "pa.table({'a': pa.repeat(1.5, 3_000_000)})", 24_000_000),
    "a slice": ("pyarrow", "pa.table({'a': pa.repeat(1.5, 3_000_000)}).slice(5, 5)", 24_000_000),
    "polars": ("polars", "pl.select(a=pl.int_range(2_000_000), b=pl.int_range(2_000_000) / 2)", 32_000_000),
    "a slice of polars": ("polars", "pl.select(a=pl.int_range(3_000_000)).slice(100, 10)", 24_000_000),
    # Each text takes a view of 16 bytes, and its own 20.
    "texts": (
        "polars",
        "pl.select(pl.int_range(10**6, 2 * 10**6).cast(str) + 13 * 'x').to_series()",
        36_000_000,
    ),
    "an image": ("PIL", "Image.new('RGBA', (3000, 2000), 'red')", 24_000_000),
}
IMPORTS = {"pyarrow": "import pyarrow as pa", "polars": "import polars as pl", "PIL": "from PIL import Image"}


@slow
@pytest.mark.heavy
@with_glibcs_malloc
@pytest.mark.parametrize("start", ["", "aprof.aprof_start()"], ids=["not counting", "counting"])
@pytest.mark.parametrize(("module", "making", "size"), VALUES.values(), ids=VALUES)
def test_a_librarys_value_has_its_memory_once(run, start, module, making, size):
    need_module(module)
    source = f"""
        VALUE = {making}
        walk()
        assert 0.99 * {size} < profile.retained_by("__main__.VALUE") < 1.03 * {size}
        assert sum(h.bytes for h in profile.holders if h.is_native) < profile.heaps[0].walks[0].footprint
        """
    run(source, f"{IMPORTS[module]}\n{start}")


@slow
@pytest.mark.heavy
def test_frames_that_share_a_column_do_not_retain_it(run):
    need_module("polars")
    run("""
        import polars as pl
        FIRST = pl.select(a=pl.int_range(2_000_000))
        SECOND = FIRST.with_columns(b=pl.col("a").cast(pl.Int32))
        walk()
        same([round(profile.retained_by(f"__main__.{name}"), -6) for name in ("FIRST", "SECOND")], [0, 8_000_000])
        (shared,) = (h for h in profile.holders if h.bytes > 15_000_000 and h.path[0] == "__main__")
        assert shared.estimated and shared.also[:2] == ("__main__", ".SECOND")
        """)
