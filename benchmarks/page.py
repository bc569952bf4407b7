"""How soon the HTML page of a 100,000-row profile is usable, and how soon it answers.

    python benchmarks/page.py

The profile is made up, so that it has exactly that many rows: 10,000 functions, 50,000 sites, 25,000 stacks of
16 frames that share few of them, 2,000 types, 50 routes and a timeline. Each time ends when the next frame has been
painted. It needs Playwright and Chromium.
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from aprof import Place, Profile, Row, Source

ROWS, STEP_NS = 100_000, 10_000_000
TARGET_LOAD_MS, TARGET_KEY_MS = 2000, 100
#: Runs an action in the page. It gives the time to the next frame, and until every panel has followed.
TIMED = """async ([selector, text]) => {
    const element = document.querySelector(selector), began = performance.now();
    if (text === null) element.click();
    else { element.value = text; element.dispatchEvent(new Event("input", {bubbles: true})); }
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    await painted();
    const answered = performance.now() - began;
    while (document.querySelector("[aria-busy=true]")) await new Promise((done) => setTimeout(done));
    await painted();
    return [answered, performance.now() - began];
}"""


def large_profile():
    draw = random.Random(0)

    def skewed(items):
        return items[int(len(items) * draw.random() ** 3)]

    def place(number):
        function, module, line = number // 5, number // 250, number % 250 + 1
        folder = "lib/site-packages" if module % 3 else "srv"
        names = (
            f"Worker.handle_{function}",
            f"package{module % 20}.module{module}",
            f"/{folder}/module{module}.py",
        )
        return Place(*names, line - number % 5, 0, line, 8, line, 20, 2 * (number % 5), "CALL")

    places = list(map(place, range(50_000)))
    stacks = [tuple(skewed(places) for _ in range(15)) for _ in range(100)]
    while len(stacks) < 25_000:
        depth = draw.randrange(4, 15)
        stacks.append(tuple(skewed(places) for _ in range(depth)) + skewed(stacks)[depth:])
    types, routes = [f"shop.Type{n}" for n in range(2000)], [(("route", f"/r{n}"),) for n in range(50)]

    def row(number):
        size = int(100 * draw.paretovariate(1.1))
        series = tuple(
            (1 + STEP_NS * step, size, size // 2) for step in sorted(draw.sample(range(1, 250), 4))
        )
        totals = {"count": 4, "bytes": 4 * size, "live_count": 2, "live_bytes": size // 2 * 4}
        return Row(
            places[number // 2],
            skewed(types),
            stack=stacks[number // 4],
            labels=skewed(routes),
            timeline=series,
            **totals,
        )

    source = Source(0, dict.fromkeys(range(1, 251), "    x = make(a, b, c)"))
    sources = {one.file: source for one in places}
    return Profile(
        tuple(map(row, range(ROWS))), started_ns=1, stack_depth=16, timeline_step_ns=STEP_NS, sources=sources
    )


def measure(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(url)
        page.wait_for_selector("#table tbody tr")
        loaded = page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        )
        page.wait_for_timeout(500)  # as it takes someone to reach the search box
        keys = [
            page.evaluate(TIMED, ["#search", word[:length]])
            for word in ("handle_123", "Type17", "module42.py")
            for length in (*range(1, len(word) + 1), 0)
        ]
        buttons = (
            "#table tbody tr",
            "#direction button + button",
            "#by button:nth-child(2)",
            "#reset",
            "#unit button + button",
        )
        clicks = [page.evaluate(TIMED, [selector, None]) for selector in buttons]
    answers, whole = zip(*keys, strict=True)
    return (
        loaded,
        statistics.median(answers),
        max(answers),
        statistics.median(whole),
        max(c[0] for c in clicks),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        saved, page = Path(directory, "large.aprof"), Path(directory, "large.html")
        large_profile().save(saved)
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "aprof", "report", saved, "--format=html", "-o", page], check=True
        )
        print(f"Written in {time.monotonic() - began:.1f} s, {page.stat().st_size / 1e6:.1f} MB\n")
        medians = map(statistics.median, zip(*(measure(page.as_uri()) for _ in range(5)), strict=True))
    names = (
        "Until usable",
        "A keystroke in the search, until the total and the table answer",
        "The slowest keystroke",
        "A keystroke, until the other panels have followed",
        "The slowest click",
    )
    print("| Median of 5 loads | ms | Against 2 s to load, and 100 ms to answer |\n|---|---|---|")
    for name, value, target in zip(names, medians, (TARGET_LOAD_MS, *[TARGET_KEY_MS] * 4), strict=True):
        print(f"| {name} | {value:,.0f} | {value / target:.2f} |")
