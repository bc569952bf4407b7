"""Splits a measured footprint into parts that add up to it, and that agree with the rows of that moment."""

from collections.abc import Callable, Iterable
from itertools import compress
from operator import sub

from ..profile import ROW_KINDS, Balance, Memory, Place, Row
from ..profile.columns import Column, Columns
from .memory_record import Measurements, Record

#: The rows and the size are read apart, so they may differ by this much, or by this share, with no cause.
_NOISE, _NOISE_SHARE = 2_500_000, 0.03
#: Likewise on a kernel that counts memory in pieces of 2 MB.
_COARSE_NOISE = 6_500_000
#: The core takes blocks of these sizes to be all in memory, though they span pages that may be unwritten.
_MEDIUM_SIZES = range(4096, 64 << 10)
#: A nested window does not measure what allocators add by rounding up, so it allows a quarter for that.
_OVERHEAD = 1.25
#: The row for a part of a peak that is in no block, and that no line could be charged with.
_ON_NO_LINE = Row(Place("<no line>"), ROW_KINDS["resident"].placeholder, "resident")


def _lower(sizes: dict[int, int], chosen: Iterable[int], amount: int) -> int:
    """Lowers the chosen sizes in proportion, by `amount` or a little more in all. Returns by how much."""
    whole = sum(sizes[at] for at in chosen)
    for at in chosen if amount > 0 and whole else ():
        sizes[at] = sizes[at] * max(whole - amount, 0) // whole
    return whole - sum(sizes[at] for at in chosen)


def _fitted(
    record: Record, measured: Measurements, rows: Columns, row_sizes: Iterable[int]
) -> tuple[Balance, dict[int, int], int]:
    """Returns the balance, each row's bytes in it by the row's position, and the bytes that are on no line.

    The measurements can come to more than the footprint, because new blocks may reuse memory from before the
    start. The excess is taken first from the parts that are least certain.
    """
    sizes = {at: size for at, size in enumerate(row_sizes) if size > 0}
    kinds = rows["kind"]
    blocks = [at for at in sizes if kinds[at] != "resident"]
    estimates = [at for at in sizes if kinds[at] == "resident"]
    beyond_held = sum(sizes[at] for at in blocks) - measured.held
    if (unwritten := min(beyond_held, measured.untouched_in_heaps)) > _NOISE:
        allocated, counts = rows["bytes"], rows["count"]
        medium = [at for at in blocks if allocated[at] // max(counts[at], 1) in _MEDIUM_SIZES]
        _lower(sizes, medium, unwritten)
    parts = {
        "copied": max(measured.copied, 0),
        "kept": max(-beyond_held, 0),
        "before": record.start_footprint,
    }
    excess = sum(parts.values()) + sum(sizes.values()) - max(measured.footprint, 0)
    for name, size in parts.items():
        parts[name] = size - min(max(excess, 0), size)
        excess -= size - parts[name]
    for chosen in (estimates, blocks):
        excess -= _lower(sizes, chosen, excess)
    noise = max(_COARSE_NOISE if record.is_coarse else _NOISE, _NOISE_SHARE * measured.footprint)
    is_noise = record.is_native and -excess <= noise
    unexplained = 0 if is_noise else -excess
    parts["kept"] -= excess + unexplained
    malloc = sum(sizes[at] for at in blocks if kinds[at] == "native")
    balance = Balance(
        **parts,
        python=sum(sizes[at] for at in blocks) - malloc,
        malloc=malloc,
        other=sum(sizes[at] for at in estimates) + unexplained,
        own=measured.own,
        file_backed=measured.file_backed,
        borrowed=measured.borrowed,
        shared=min(measured.shared, max(measured.footprint, 0) + measured.borrowed),  # less aprof's own
    )
    return balance, sizes, unexplained if record.is_native else 0


def _at_peak(record: Record, measured: Measurements, rows: Columns, field: str) -> tuple[Balance, Columns]:
    """Returns the balance of a peak, and the rows with `field` changed to agree with it."""
    column = rows[field]
    balance, sizes, on_no_line = _fitted(record, measured, rows, column)
    rows = rows.changed(**{field: list(map(sizes.get, range(len(rows)), column))})
    if on_no_line:
        rows = Columns.joined([rows, Columns.of([_ON_NO_LINE]).changed(**{field: [on_no_line]})])
    in_memory = balance.python + balance.malloc + balance.other - on_no_line
    return balance._replace(untouched=max(measured.counted - in_memory, 0)), rows


def _total(rows: Columns, field: str, is_wanted: Callable[[str], bool]) -> int:
    return sum(compress(rows.values(field), map(is_wanted, rows.values("kind"))))


def _in_memory_at_end(rows: Columns) -> list[int]:
    return list(map(sub, rows.values("live_bytes"), rows.values("untouched_bytes")))


def _at_end(record: Record, rows: Columns) -> Balance:
    balance = _fitted(record, record.end, rows, _in_memory_at_end(rows))[0]
    live = _total(rows, "live_bytes", "resident".__ne__)
    return balance._replace(untouched=live - balance.python - balance.malloc)


def balanced(record: Record, outline: Memory, rows: Columns) -> tuple[Memory, Columns]:
    """Fills in `outline`, which has the process, the times, and whether native memory was asked for.

    It also returns the rows with their bytes at the peaks changed, and perhaps with more rows at the end, so
    that they add up as the balances do.
    """
    balances = {"end": _at_end(record, rows)}
    balances["peak"], rows = _at_peak(record, record.peak, rows, "peak_resident")
    if record.joint_ns:
        balances["joint"], rows = _at_peak(record, record.joint, rows, "joint_resident")
    if not outline.native:  # only another window asked for native rows, so this one does not list them
        balances = {
            when: one._replace(malloc=0, other=one.other + one.malloc) for when, one in balances.items()
        }
    points = ((outline.started_ns + n * record.step_ns, size) for n, size in enumerate(record.points, 1))
    memory = outline._replace(
        start=record.start_resident,
        start_footprint=record.start_footprint,
        most_file_backed=record.most_file_backed,
        earlier_peak=record.earlier_peak,
        timeline=tuple(points),
        has_family=bool(record.has_family),
        joint_ns=record.joint_ns,
        joint_footprint=record.joint_footprint,
        **balances,  # type: ignore[arg-type]
    )
    return memory, rows


def balanced_roughly(outline: Memory, rows: Columns) -> Memory:
    """Works out a nested window's balances from its rows, since the core measures only the outermost one."""

    def split(whole: Balance, sizes: Column) -> Balance:
        growth, sized = whole.other, rows.changed(bytes=sizes)
        python = min(_total(sized, "bytes", lambda kind: kind not in ("native", "resident")), growth)
        malloc = min(_total(sized, "bytes", "native".__eq__), growth - python)
        malloc *= outline.native
        kept = min(int((python + malloc) * _OVERHEAD), growth) - python - malloc
        return whole._replace(python=python, malloc=malloc, kept=kept, other=growth - python - malloc - kept)

    # No more can have been live at the peak than was allocated in all.
    peak = split(outline.peak, rows["bytes"])
    return outline._replace(
        peak=peak, end=split(outline.end, [max(size, 0) for size in _in_memory_at_end(rows)])
    )
