"""Each kind of finding: the advised change is made, and what it saves is measured from outside."""

import pytest
from explaining import TOLERANCE, changed, check_saving, explain, measured_saving, of_kind
from support import need_module, slow

pytestmark = slow

ORDERS = """
    import sys
    from dataclasses import dataclass

    @dataclass
    class Order:
        id: int
        city: str
        tags: list

    def load():
        return [Order(n, f"City number {n % 50}", []) for n in range(300_000)]

    def main():
        orders = load()
        print(sum(len(order.city) + len(order.tags) for order in orders))

    main()
"""
ORDER_EDITS = {
    "duplicates": ('f"City number {n % 50}"', 'sys.intern(f"City number {n % 50}")'),
    "empty-containers": (", [])", ", ())"),
    "no-slots": ("@dataclass", "@dataclass(slots=True)"),
}


def test_three_changes_to_one_class_each_save_their_part_and_add_up(project):
    document = explain(project, ORDERS)
    found = {kind: of_kind(document, kind)[0] for kind in ORDER_EDITS}
    for kind, edits in ORDER_EDITS.items():
        assert found[kind]["saving"] == pytest.approx(measured_saving(project, ORDERS, *edits), rel=TOLERANCE)
    together = measured_saving(project, ORDERS, *(text for edits in ORDER_EDITS.values() for text in edits))
    assert sum(one["saving"] or 0 for one in document["findings"]) == pytest.approx(together, rel=TOLERANCE)
    assert "Order.city" in found["duplicates"]["text"]
    assert "50 values" in found["duplicates"]["text"]
    assert [found[kind]["line"] for kind in ORDER_EDITS] == [11, 11, 5]
    assert not of_kind(document, "leak")


@pytest.mark.parametrize(
    "value",
    ["b'%060d' % (n % 20)", "(n % 20 + 1000, f'name {n % 20}')", "Name(f'name {n % 20}')", "10**30 + n % 20"],
)
def test_duplicates_of_other_types(project, value):
    source = f"""
        class Name(str):
            pass

        def load():
            seen, values = {{}}, []
            for n in range(400_000):
                value = {value}
                values.append(value)
            return values

        print(len(set(load())))
    """
    check_saving(project, "duplicates", source, "append(value)", "append(seen.setdefault(value, value))")


def test_duplicates_are_sought_in_each_column_of_records(project):
    source = """
        import sys
        rows = [(f"customer number {n}", f"status {n % 3}") for n in range(400_000)]
        print(sum(len(status) for _, status in rows))
    """
    finding = check_saving(
        project, "duplicates", source, 'f"status {n % 3}"', 'sys.intern(f"status {n % 3}")'
    )
    assert "at index 1, with 3 values" in finding["text"]


def test_slots_for_a_class_and_its_base(project):
    source = """
        class Shape:
            def __init__(self, x):
                self.x = x

        class Point(Shape):
            def __init__(self, x):
                super().__init__(x)
                self.y = self.__z = None

        points = [Point(7) for _ in range(600_000)]
        print(sum(point.x for point in points))
    """
    base, own = "__slots__ = ('x',)", "__slots__ = ('y', '__z')"
    edits = "class Shape:", f"class Shape:\n    {base}", "(Shape):", f"(Shape):\n    {own}"
    finding = check_saving(project, "no-slots", source, *edits)
    assert f"`{base}` to Shape and add `{own}` to Point" in finding["text"]


@pytest.mark.parametrize("record", ["dict(id=n, x=1, y=2, z=3)", "json.loads(TEXT)"])
def test_dict_records(project, record):
    source = f"""
        import json
        from dataclasses import dataclass

        TEXT = '{{"id": 1, "x": 1, "y": 2, "z": 3}}'.replace('"x', '"ex')

        @dataclass(slots=True, init=False)
        class Record:
            id: int
            x: int
            y: int
            z: int

            def __init__(self, values):
                self.id, self.x, self.y, self.z = values.values()

        records = [{record} for n in range(200_000)]
        print(len([one for one in records if one]))
    """
    check_saving(project, "dict-records", source, f"[{record}", f"[Record({record})")


def test_a_table_that_was_emptied(project):
    source = """
        def main():
            table = dict.fromkeys(range(1_000_000))
            for key in range(10, 1_000_000):
                del table[key]
            block = b"x" * 150_000_000
            print(sum(range(3_000_000)), len(block), sum(table))

        main()
    """
    check_saving(project, "empty-containers", source, "    block =", "    table = table.copy()\n    block =")


@pytest.mark.parametrize(("number", "code"), [("n * 0.5", "d"), ("n + 1000", "q")])
def test_boxed_numbers(project, number, code):
    source = f"""
        import array

        def main():
            values = []
            for n in range(1_500_000):
                values.append({number})
            print(sum(values), max(values))

        main()
    """
    finding = check_saving(project, "boxed-numbers", source, "= []", f"= array.array('{code}')")
    assert f"array.array('{code}')" in finding["text"]


def test_an_object_column_of_numbers(project):
    need_module("numpy")
    source = """
        import numpy
        column = numpy.empty(1_500_000, dtype=object)
        for n in range(len(column)):
            column[n] = n * 0.5
        print(float(column.sum()))
    """
    check_saving(project, "boxed-numbers", source, "dtype=object", "dtype='float64'")


@pytest.mark.parametrize(
    ("whole", "copy"),
    [("memoryview(b'x' * 8_000_000)", "bytes(part)"), ("numpy.ones(1_000_000)", "part.copy()")],
)
def test_pinned_bases(project, whole, copy):
    uses_numpy = "numpy" in whole and need_module("numpy")
    source = f"""
        import time{", numpy" if uses_numpy else ""}

        def head():
            part = {whole}[:10]
            return part

        heads = [head() for _ in range(12)]
        time.sleep(0.2)
        print(sum(map(len, heads)))
    """
    finding = check_saving(project, "pinned-base", source, "return part", f"return {copy}")
    assert f"`{copy}`" in finding["text"]


STAGES = """
    import time

    def main():
        raw = [b"%01000d" % n for n in range(FIRST)]
        total = sum(map(len, raw))
        result = [b"%01000d" % -n for n in range(SECOND)]
        time.sleep(0.1)
        print(total, len(result))

    main()
"""


@pytest.mark.parametrize(("first", "second"), [("40_000", "70_000"), ("70_000", "30_000")])
def test_an_unused_variable_saves_no_more_than_was_made_after_it(project, first, second):
    source = changed(STAGES, "FIRST", first, "SECOND", second)
    finding = check_saving(project, "unused-variable", source, "    result =", "    del raw\n    result =")
    assert "`del raw` after line 5" in finding["text"]
    assert (finding["holder"], finding["line"]) == ("__main__.main(): raw", 5)


def test_an_unused_global(project):
    source = """
        import time
        text = "x" * 50_000_000
        size = len(text)
        table = [str(n) for n in range(1_000_000)]
        print(size, len(table))
    """
    check_saving(project, "unused-variable", source, "table =", "del text\ntable =")


def test_a_variable_that_is_left_over_from_the_round_before(project):
    source = """
        def load(day):
            return [f"{day} {n}" for n in range(500_000)]

        def main():
            for day in range(3):
                rows = load(day)
                print(len(rows))

        main()
    """
    finding = check_saving(
        project, "unused-variable", source, "print(len(rows))", "print(len(rows)); del rows"
    )
    assert "`del rows` after line 7" in finding["text"]


def test_garbage(project):
    source = """
        import time

        class Job:
            def __init__(self):
                self.data, self.run = b"x" * 4_000_000, self.work

            def work(self):
                time.sleep(0.02)

        for _ in range(25):
            job = Job()
            job.run()
            job = None
    """
    finding = check_saving(
        project,
        "garbage",
        source,
        "job = None",
        "job.run = job = None",
    )
    assert "Job.run.__self__ leads back" in finding["text"]


def test_a_leak(project):
    source = """
        'Keeps every request.'
        SEEN = []

        def handle(n):
            SEEN.append(f"request {n:0200}")

        for n in range(150_000):
            handle(n)
            if n % 1000 == 0:
                sum(range(500_000))  # stands for other work, which a busy machine slows as it does a walk
    """
    finding = check_saving(project, "leak", source, 'SEEN.append(f"', 'len(f"')
    assert (finding["holder"], finding["line"]) == ("__main__.SEEN", 5)
    assert " a day" in finding["text"]


def test_a_saving_ends_at_the_next_highest_peak(project):
    source = """
        import sys, time
        block = b"x" * 50_000_000
        time.sleep(0.1)
        del block
        names = [f"{n % 10:0100}" for n in range(500_000)]
        time.sleep(0.1)
        print(len(set(names)))
    """
    check_saving(project, "duplicates", source, 'f"{n % 10:0100}"', 'sys.intern(f"{n % 10:0100}")')


def test_changes_to_the_same_objects_are_not_added_twice(project):
    source = """
        import sys, time

        def main():
            names = [f"{n % 10:0100}" for n in range(300_000)]
            count = len(set(names))
            block = b"x" * 80_000_000
            time.sleep(0.1)
            print(count, len(block))

        main()
    """
    edits = 'f"{n % 10:0100}"', 'sys.intern(f"{n % 10:0100}")', "    block =", "    del names\n    block ="
    predicted = sum(finding["saving"] or 0 for finding in explain(project, source)["findings"])
    assert predicted == pytest.approx(measured_saving(project, source, *edits), rel=TOLERANCE)


def test_workers_duplicates_are_added_up(project):
    source = """
        import multiprocessing, time

        def work(everyone):
            names = [f"{n % 10:0103}" for n in range(200_000)]
            everyone.wait()
            time.sleep(1)
            return len(set(names))

        if __name__ == "__main__":
            everyone = multiprocessing.Barrier(2)
            workers = [multiprocessing.Process(target=work, args=[everyone]) for _ in range(2)]
            [worker.start() for worker in workers]
            [worker.join() for worker in workers]
    """
    # A string of 103 characters takes 144 bytes from Python 3.12, and 152 before, which is rounded to 160.
    (finding,) = of_kind(explain(project, source), "duplicates")
    assert finding["saving"] == pytest.approx(2 * 200_000 * 152, rel=TOLERANCE)
