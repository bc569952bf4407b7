"""Completes the profile of a run that was killed, or is still going, from its spool."""

import contextlib
import os

from ..profile import Code, Profile, Source, replace, sources
from ..storage import file as storage
from ..storage.layout import MALFORMED
from ..storage.pointer import POINTER_BYTES, Pointer
from ..system import debug
from ..system.errors import AprofError, ProfileFileError
from ..system.files import StrPath
from .scan import SpoolScan
from .spool_reader import COMMAND_FILE, SpoolReader

#: Stored in the file, for a reader that does not look at the spool.
UNFINISHED = Code.UNFINISHED.note(
    "the run had not finished when this was saved, so later counts are missing."
)


def spool_of(file: str | None) -> str | None:
    """Returns the directory that an unfinished profile points to."""
    if file and os.path.isfile(file):
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            pointer = storage.pointer_in(stream.read(POINTER_BYTES))
            return pointer and pointer.seen_from(file)
    return None


def is_in_use(outer: str) -> bool:
    """Whether a process of the run whose spool is in this directory is still going."""
    with debug.swallow(OSError, TypeError):
        return SpoolScan(SpoolReader.inside(outer)).is_any_running()
    return False


def check_unused(output: str) -> None:
    if (spool := spool_of(output)) and is_in_use(spool):
        raise ProfileFileError(
            f"{output} belongs to a run that is still going. Choose another -o, or end that run first."
        )


def load(path: StrPath) -> Profile:
    """Reads a profile's file, and completes it from its spool if the run had not finished.

    If that fails, it returns what was saved, with a note on what is missing.
    """
    data, file = storage.read(path), os.fsdecode(path)
    saved, pointer = storage.decode(data, os.fspath(path)), storage.pointer_in(data)
    if not pointer:
        return saved
    directory = pointer.seen_from(file)
    try:
        found = _from_spool(saved, pointer, SpoolReader.inside(directory), file)
        return Profile.from_bytes(found.to_bytes())  # which checks every value
    except OSError as error:
        reason = error.strerror
    except (AprofError, *MALFORMED) as error:
        debug.log_swallowed(error)
        reason = "It is damaged"
    what = "its counts since the last save are" if saved.rows else "all its counts are"
    note = Code.UNFINISHED.note(
        f"the run did not finish, and {what} missing. They were in {directory} ({reason}). Restore that "
        "directory, or run `aprof merge FILE -o WHOLE` where it is, as its owner, for a copy that needs none."
    )
    return saved.with_notes((note, *saved.without_note(Code.UNFINISHED).notes))


def _from_spool(saved: Profile, pointer: Pointer, spool: SpoolReader, file: str) -> Profile:
    def with_sources(profile: Profile) -> Profile:
        places = profile.places_with_source() if pointer.with_source else set()
        files = {name for name in {place.file for place in places} if _is_as_it_ran(name, pointer)}
        found = sources.capture(place for place in places if place.file in files)
        if command := spool.read(os.path.join(spool.path, COMMAND_FILE)):
            in_command = [place for place in places if place.file == "<string>"]
            found["<string>"] = Source(command["checksum"], sources.excerpt(command["lines"], in_command))
        return replace(profile, sources={**saved.sources, **profile.sources, **found})

    scan = SpoolScan(spool, with_sources)
    first, running = scan.first(), scan.running()
    if not first:
        raise ValueError("the first process is not in the spool")
    if scan.is_first_running():
        running.append(first)
    remedy = "It is not final." if scan.has_first_ended() else None
    if not (profile := scan.profile(None, running, remedy, was_killed=not running)):
        raise ValueError("the spool has no counts")
    if any(note.is_incomplete for note in profile.notes) and saved.total_bytes > profile.total_bytes:
        state = "did not finish, and its journals are not whole. These are its counts at the last save."
        profile = saved.without_note(Code.UNFINISHED)
    elif running:
        state = "is still going, and these are its counts so far."
    else:
        state = "did not finish. These are its counts up to its death, "
        state += "and it may have lasted longer than the time shown."
    note = Code.UNFINISHED.note(
        f"the run {state} For a copy that does not need {pointer.directory}, use "
        f"`aprof merge {os.path.basename(file)} -o WHOLE`."
    )
    profile = replace(profile, command=saved.command).with_notes((note, *profile.notes))
    return profile if pointer.with_source else profile.without_sources()


def _is_as_it_ran(file: str, pointer: Pointer) -> bool:
    """Returns whether this is Python source, unchanged since the launch. A journal can name any file."""
    try:
        if not (os.path.isabs(file) and file.endswith(".py") and os.path.realpath(file).endswith(".py")):
            return False
        status = os.stat(file)
    except (OSError, ValueError):
        return False
    # Copying can set a file's modification time back, but not the time of its last change.
    return max(status.st_mtime_ns, status.st_ctime_ns) <= pointer.launched_ns
