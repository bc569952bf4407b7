"""What /proc tells of the size of processes that aprof cannot get into."""

from collections.abc import Sequence

from ..reports.formatting import printable, size_text
from ..runtime.counting.children import python_command_of
from ..runtime.platform.processes import contents_of

_HEADINGS = ("Footprint", "Private", "Shared", "Files")


def _sizes_in(path: str) -> dict[str, int]:
    rows = map(bytes.split, contents_of(path).splitlines())
    return {row[0].decode().rstrip(":"): int(row[1]) * 1024 for row in rows if row[2:] == [b"kB"]}


def _figures_of(pid: int) -> list[int | None]:
    """Returns a figure for each heading. Only a process's owner may read which of its pages are shared."""
    status, pages = _sizes_in(f"/proc/{pid}/status"), _sizes_in(f"/proc/{pid}/smaps_rollup")
    if "RssAnon" not in status:
        return [status.get("VmRSS", 0), None, None, None]
    whole = status["RssAnon"] + status["RssShmem"] + status["VmSwap"]
    if "Pss_Anon" not in pages:
        return [whole, None, None, status["RssFile"]]
    footprint, shared = (
        pages["Pss_Anon"] + pages["Pss_Shmem"] + pages["SwapPss"],
        min(pages["Shared_Dirty"], whole),
    )
    return [footprint, whole - shared, shared, status["RssFile"]]


def _texts(figures: Sequence[int | None]) -> list[str]:
    texts = ["?" if figure is None else size_text(figure) for figure in figures]
    return [f"<= {texts[0]}", *texts[1:]] if None in figures else texts


def in_words(pid: int) -> str:
    return ", ".join(
        f"{name.lower()} {text}" for name, text in zip(_HEADINGS, _texts(_figures_of(pid)), strict=True)
    )


def table(pids: Sequence[int]) -> str:
    figures = {pid: _figures_of(pid) for pid in pids}
    rows: list[tuple[str, ...]] = [(*_HEADINGS, "Process")]
    for pid in pids:
        name = python_command_of(pid) or contents_of(f"/proc/{pid}/comm").decode(errors="replace").strip()
        rows.append((*_texts(figures[pid]), f"{pid}  {printable(str(name))}"))
    is_divided = not any(None in some for some in figures.values())
    total = size_text(sum(some[0] or 0 for some in figures.values()))
    opening = (
        f"a footprint of {total}, with each shared page divided among those that map it"
        if is_divided
        else f"a footprint of at most {total}. It does not tell this user which pages are shared"
    )
    lines = ("".join(f"{cell:>12}" for cell in row[:-1]) + f"  {row[-1]}" for row in rows)
    return "\n".join((f"From outside, /proc shows {opening}.", "", *lines))
