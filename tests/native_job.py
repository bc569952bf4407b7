"""A profile with native memory, built by hand so that every figure of a report follows from it."""

from _aprof.runtime.profile.memory import Balance, Memory
from instrument import Place, Profile, Row, Source

MB, START, STEP = 10**6, 10**18, 10**7
LINES = {2: "repeat(7)", 3: "add(a, 1)", 4: "parse(XML)", 5: "load()"}
CALLER = Place("main", "app", "/srv/app.py", 1, 0, 2, 0, 2, 4, 2, "CALL")


def row(line, type, kind, size, count=1, **more):
    place = Place("<libgomp>")
    if line:
        place = Place("job", "app", "/srv/app.py", 1, 0, line, 0, line, len(LINES[line]), 10 * line, "CALL")
    figures = dict.fromkeys(("bytes", "live_bytes", "peak_bytes", "peak_resident"), size)
    figures |= dict.fromkeys(("count", "live_count", "peak_count", "peak_resident_count"), count)
    return Row(place, type, kind, timeline=((START + STEP, size, size),), **figures, **more)


MEMORY = Memory(
    pid=7,
    started_ns=START,
    ended_ns=START + 4 * STEP,
    native=True,
    start=62 * MB,
    start_footprint=62 * MB,
    # Each rounded alone, these would make a footprint of 394.
    peak=Balance(62_300_000, 35_000_000, 100_000_000, 185_400_000, 12_200_000, 5_100_000),
    end=Balance(62 * MB, 35 * MB, 100 * MB, 3 * MB),
    timeline=tuple((START + n * STEP, size * MB) for n, size in enumerate((100, 400, 200, 200), 1)),
)
JOB = Profile(
    (
        row(2, "<resident>", "resident", 100 * MB, 77),
        row(3, "<resident>", "resident", 80 * MB, 77),
        row(4, "<malloc>", "native", 93 * MB, 800, library="lxml.etree", via="lxml"),
        row(5, "str", "result", 35 * MB, 1000),
        row(0, "<malloc>", "native", 7 * MB, 2, library="libgomp"),
    ),
    started_ns=START,
    timeline_step_ns=STEP,
    sources={"/srv/app.py": Source(0, LINES)},
    memory=(MEMORY,),
)
