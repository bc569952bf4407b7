"""A web service's profile, built by hand, with something for every view and every option to show.

In each of two processes a server calls a framework, which calls the views. Sizes are in round megabytes, so
that a report's figures can be worked out from `ROWS`.
"""

from dataclasses import replace

from _aprof.runtime.profile.holders import Heap, Holder, Walk
from _aprof.runtime.profile.memory import Balance, Memory
from _aprof.runtime.profile.notes import Code
from _aprof.runtime.profile.rows import Pauses
from _aprof.runtime.profile.statistics import ENTERED, Statistic
from aprof import Place, Profile, Row, Source, merge

MB, START, STEP, STEPS = 10**6, 10**18, 10**8, 10
FILE = "/srv/shop/views.py"
LINES = {
    1: "import pandas",
    10: "def orders(request):",
    11: '    rows = list(Order.objects.select_related("product", "customer").filter(is_paid=True))',
    12: "    return render(request, [describe(row) for row in rows])",
    20: "def describe(order):",
    21: '    return {"größe": order.size, "tags": order.tags.split()}',
    30: "def search(request):",
    31: "    SEEN.append(etree.fromstring(request.body))",
    32: "    return describe(compute.add(prices, 1))",
}


def own(function, first_line, line, expression, pc=0):
    start = len(LINES[line][: LINES[line].index(expression)].encode())
    end = start + len(expression.encode())
    return Place(function, "shop.views", FILE, first_line, 0, line, start, line, end, 10 * line + pc, "CALL")


def library(module, function, line):
    file = f"/opt/venv/lib/python3.11/site-packages/{module.replace('.', '/')}.py"
    return Place(function, module, file, line - 2, 0, line, 8, line, 30, 4, "CALL")


#: Nearest first, as a row has them.
FRAMEWORK = (
    library("django.core.handlers.base", "BaseHandler._get_response", 197),
    *(
        library("django.core.handlers.exception", "convert_exception_to_response.<locals>.inner", 55),
        library("django.utils.deprecation", "MiddlewareMixin.__call__", 120),
    )
    * 9,
    library("gunicorn.workers.sync", "SyncWorker.handle_request", 177),
)
DEPTH = 24
ORM = (
    library("django.db.models.sql.compiler", "SQLCompiler.execute_sql", 1623),
    library("django.db.models.query", "QuerySet._fetch_all", 1954),
    library("django.db.models.query", "QuerySet.__iter__", 386),
)
QUERY = own("orders", 10, 11, LINES[11].partition("= ")[2])
DESCRIBE_IN_ORDERS, DESCRIBE_IN_SEARCH = (
    own("orders", 10, 12, "describe(row)"),
    own("search", 30, 32, LINES[32][11:]),
)
RECORD, SPLIT = own("describe", 20, 21, LINES[21][11:]), own("describe", 20, 21, "order.tags.split()", 2)
PARSE, ADD = (
    own("search", 30, 31, "etree.fromstring(request.body)"),
    own("search", 30, 32, "compute.add(prices, 1)", 2),
)


def row(place, type, kind, megabytes, count, steps, route="", callers=(), live=0, **more):
    """It allocates evenly over a range of steps, and keeps this percentage."""
    size, kept = int(megabytes * MB), int(megabytes * MB) * live // 100
    figures = {"count": count, "bytes": size, "live_count": count * live // 100, "live_bytes": kept}
    figures |= {"peak_count": count * (live + 10) // 110, "peak_bytes": size * (live + 10) // 110}
    figures |= {"peak_resident_count": figures["peak_count"], "peak_resident": figures["peak_bytes"]}
    timeline = tuple((START + (step + 1) * STEP, size // len(steps), kept // len(steps)) for step in steps)
    stack = (*callers, *FRAMEWORK)[: DEPTH - 1] if route else ()
    labels = (("route", route),) * bool(route)
    thread = "worker" if route == "/search" else "MainThread"
    return Row(
        place, type, kind, stack=stack, labels=labels, thread=thread, timeline=timeline, **figures, **more
    )


EARLY, LATE = range(1, 6), range(5, 10)
IN_ORM = {"via": "django", "package": "django", "callees": ORM}
ROWS = (
    row(QUERY, "shop.models.Order", "implicit", 30, 200_000, EARLY, "/orders", survived=9000, **IN_ORM),
    row(QUERY, "tuple", "implicit", 20, 400_000, EARLY, "/orders", collected=700, collected_bytes=35_000, **IN_ORM),
    row(QUERY, "<buffer>", "buffer", 10, 5000, EARLY, "/orders", **IN_ORM),
    # The heaviest row of `describe` is its `split`, and its heaviest expression is the dict.
    row(RECORD, "dict", "result", 9, 50_000, EARLY, "/orders", [DESCRIBE_IN_ORDERS], collected=90, collected_bytes=90_000),
    row(RECORD, "dict", "result", 6, 30_000, LATE, "/search", [DESCRIBE_IN_SEARCH], live=50, survived=15_000),
    row(SPLIT, "str", "implicit", 12, 900_000, EARLY, "/orders", [DESCRIBE_IN_ORDERS]),
    # Deeper than the stacks go, so its outer callers are not known.
    row(SPLIT, "list", "result", 2, 10_000, LATE, "/search", [DESCRIBE_IN_SEARCH] * 4),
    row(PARSE, "<malloc>", "native", 25, 800, LATE, "/search", live=100, library="lxml.etree"),
    row(ADD, "<resident>", "resident", 5, 7, range(7, 8), "/search", live=100),
    row(own("<module>", 1, 1, LINES[1]), "code", "implicit", 40, 60_000, range(1), live=90, importing=True, survived=2000),
    row(Place("<interpreter>"), "str", "implicit", 0.99, 1000, range(1)),
    row(own("orders", 10, 12, "render(request, [describe(row) for row in rows])", 4), "int", "implicit", 0.01, 10, EARLY, "/orders"),
)  # fmt: skip


def _holders(walk, scale):
    def made(at):
        return Row(*ROWS[at][:8], library=ROWS[at].library)

    return (
        Holder(("shop.views", ".SEEN", "[*]"), "dict", 7, (), made(4), 1000 * walk, scale * MB * walk),
        Holder(("shop.views", ".TAGS", "[*]"), "str", 7, (), made(5), 9000 * walk, scale * 200_000 * walk),
        Holder(("shop.cache", ".PAGES", "[*]"), "bytes", 7, (), None, 40, 8 * MB),
        Holder(("pandas",), "code", 1, (), made(9), 54_000, 36 * MB),
    )


def process(pid, rows=ROWS, scale=1):
    resident = tuple((START + (step + 1) * STEP, (70 + 10 * step) * MB) for step in range(STEPS))
    peak, end = (
        Balance(20 * MB, 90 * MB, 25 * MB, 5 * MB, 18 * MB, 2 * MB),
        Balance(20 * MB, 39 * MB, 25 * MB, 5 * MB, 69 * MB, 2 * MB),
    )
    walks = (
        Walk(START + n * 10**9, 100 * n + 1, 70 * MB + scale * 1_200_000 * n, holders=_holders(n, scale))
        for n in range(13)
    )
    return Profile(
        rows,
        command="gunicorn shop.wsgi",
        python="3.11.7",
        started_ns=START,
        elapsed=1.0,
        stack_depth=DEPTH,
        pauses=(
            Pauses(90, 9 * 10**6, 10**6),
            Pauses(8, 8 * 10**6, 2 * 10**6),
            Pauses(1, 60 * 10**6, 60 * 10**6),
        ),
        timeline_step_ns=STEP,
        sources={FILE: Source(0, LINES)},
        memory=(Memory(pid, START, START + STEPS * STEP, True, 20 * MB, peak, end, resident),),
        heaps=(Heap(pid, True, tuple(walks)),),
        statistics=tuple(
            Statistic(f"{ENTERED}route", (("route", route),), n)
            for route, n in (("/orders", 100), ("/search", 50))
        ),
        pid=pid,
    ).with_notes([Code.METHOD.note("This profile is made up.")])


SHOP = process(101)
#: The second worker served only searches.
WORKERS = merge([SHOP, process(102, tuple(row for row in ROWS if row.thread == "worker"), scale=2)])
#: After a change that halved the query's tuples, and doubled the strings.
EDITED = replace(
    process(103, scale=2),
    rows=tuple(
        row._replace(bytes=int(row.bytes * factor), count=int(row.count * factor))
        for at, row in enumerate(ROWS)
        for factor in [{1: 0.5, 5: 2}.get(at, 1)]
    ),
    elapsed=1.5,
)
