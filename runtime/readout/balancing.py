"""Splits a measured footprint into parts that add up to it, and that agree with the rows of that moment."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from ..profile import ROW_KINDS, Balance, Memory, Place, Row
from .memory_record import Measurements, Record

#: The rows and the size are read apart, so they may differ by this much, or by this share, with no cause.
_NOISE, _NOISE_SHARE = 2_500_000, 0.03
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
    record: Record, measured: Measurements, rows: Sequence[Row], size_of: Callable[[Row], int]
) -> tuple[Balance, dict[int, int], int]:
    """Returns the balance, each row's bytes in it by the row's position, and the bytes that are on no line.

    The measurements can come to more than the footprint, because new blocks may reuse memory from before the
    start. The excess is taken first from the parts that are least certain.
    """
    sizes = {at: size for at, size in enumerate(map(size_of, rows)) if size > 0}
    blocks = [at for at in sizes if not rows[at].estimated]
    estimates = [at for at in sizes if rows[at].estimated]
    beyond_held = sum(sizes[at] for at in blocks) - measured.held
    if (unwritten := min(beyond_held, measured.untouched_in_heaps)) > _NOISE:
        medium = [at for at in blocks if rows[at].bytes // max(rows[at].count, 1) in _MEDIUM_SIZES]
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
    is_noise = record.is_native and -excess <= max(_NOISE, _NOISE_SHARE * measured.footprint)
    unexplained = 0 if is_noise else -excess
    parts["kept"] -= excess + unexplained
    malloc = sum(sizes[at] for at in blocks if rows[at].is_native)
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


def _at_peak(record: Record, measured: Measurements, rows: list[Row], field: str) -> Balance:
    """Returns the balance of a peak, and changes `field` of the rows to agree with it."""
    balance, sizes, on_no_line = _fitted(record, measured, rows, attrgetter(field))
    change: dict[str, Any]
    for at, size in sizes.items():
        if size != getattr(rows[at], field):
            change = {field: size}
            rows[at] = rows[at]._replace(**change)
    if on_no_line:
        change = {field: on_no_line}
        rows.append(_ON_NO_LINE._replace(**change))
    in_memory = balance.python + balance.malloc + balance.other - on_no_line
    return balance._replace(untouched=max(measured.counted - in_memory, 0))


def _at_end(record: Record, rows: Sequence[Row]) -> Balance:
    balance = _fitted(record, record.end, rows, lambda row: row.live_bytes - row.untouched_bytes)[0]
    live = sum(row.live_bytes for row in rows if not row.estimated)
    return balance._replace(untouched=live - balance.python - balance.malloc)


def balanced(record: Record, outline: Memory, rows: list[Row]) -> Memory:
    """Fills in `outline`, which has the process, the times, and whether native memory was asked for.

    It changes the rows' bytes at the peaks, and may add a row, so that they add up as the balances do.
    """
    balances = {"end": _at_end(record, rows), "peak": _at_peak(record, record.peak, rows, "peak_resident")}
    if record.joint_ns:
        balances["joint"] = _at_peak(record, record.joint, rows, "joint_resident")
    if not outline.native:  # only another window asked for native rows, so this one does not list them
        balances = {
            when: one._replace(malloc=0, other=one.other + one.malloc) for when, one in balances.items()
        }
    points = ((outline.started_ns + n * record.step_ns, size) for n, size in enumerate(record.points, 1))
    return outline._replace(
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


def balanced_roughly(outline: Memory, rows: Sequence[Row]) -> Memory:
    """Works out a nested window's balances from its rows, since the core measures only the outermost one."""

    def split(whole: Balance, size_of: Callable[[Row], int]) -> Balance:
        growth = whole.other
        python = min(sum(size_of(row) for row in rows if not row.is_native), growth)
        malloc = min(sum(size_of(row) for row in rows if row.kind == "native"), growth - python)
        malloc *= outline.native
        kept = min(int((python + malloc) * _OVERHEAD), growth) - python - malloc
        return whole._replace(python=python, malloc=malloc, kept=kept, other=growth - python - malloc - kept)

    # No more can have been live at the peak than was allocated in all.
    peak = split(outline.peak, attrgetter("bytes"))
    return outline._replace(
        peak=peak, end=split(outline.end, lambda r: max(r.live_bytes - r.untouched_bytes, 0))
    )
