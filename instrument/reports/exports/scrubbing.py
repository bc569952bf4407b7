"""Takes out of a stored profile what should not be shared. Versions up to 0.3.0 saved such things."""

import re
from dataclasses import replace
from itertools import groupby

from ...runtime.profile import Place, Profile, Source, sources
from ...runtime.profile.masking import masked

#: The program at the start of a command. A script's path may have spaces, and ends at its first `.py`.
_PROGRAM = re.compile(r"-c|-m \S+|(?:(?! -).)*?\.py(?= |$)|\S*")


def _scrubbed_source(source: Source, places: list[Place]) -> Source:
    lines: dict[int, str] = {}
    # A string may open or close in the lines that are missing, so each run of lines is masked alone.
    for _, run in groupby(enumerate(sorted(source.lines)), lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        lines.update(zip(numbers, masked([source.lines[number] for number in numbers]), strict=False))
    return source._replace(lines=sources.chosen_lines(lines, places))


def _without_arguments(profile: Profile) -> Profile:
    program = _PROGRAM.findall(profile.command)[0]
    if explanation := profile.explanation:
        explanation = explanation._replace(opening=explanation.opening.replace(profile.command, program))
    return replace(profile, command=program, explanation=explanation)


def scrubbed(profile: Profile) -> Profile:
    """Drops the program's arguments, secrets in its source, and top-level lines that measured nothing."""
    places = sources.by_file(profile.places())
    kept = {file: _scrubbed_source(source, places.get(file, [])) for file, source in profile.sources.items()}
    parts = tuple(map(_without_arguments, profile.parts))
    return replace(_without_arguments(profile), sources=kept, parts=parts)
