"""Tells apart the files of a sum that have the same module and base name, such as a/run.py and b/run.py."""

import os
from collections import defaultdict
from itertools import takewhile

from ..runtime.profile import Explanation, Place, Profile, replace
from ..runtime.profile.relocation import Relocation


class Namesake(str):
    """The path of such a file. It equals the plain path, so it still finds the file's source."""

    #: The end of the path, from the first folder in which it differs from the others.
    short: str


def short_name(path: str) -> str:
    return path.short if isinstance(path, Namesake) else os.path.basename(path)


def _namesakes(profile: Profile) -> dict[str, Namesake]:
    paths: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for module, file in {(place.module, place.file) for place in profile.places()}:
        paths[module, os.path.basename(file)].append(file)
    found = {}
    for files in paths.values():
        folders = zip(*(file.split(os.sep) for file in files), strict=False)
        shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, folders))
        for file in files if len(files) > 1 else ():
            found[file] = Namesake(file)
            found[file].short = os.sep.join(file.split(os.sep)[shared:])
    return found


def _marked_explanation(explanation: Explanation, namesakes: dict[str, Namesake]) -> Explanation:
    def marked(place: Place | None) -> Place | None:
        return place and place._replace(file=namesakes.get(place.file, place.file))

    return explanation._replace(
        findings=tuple(one._replace(place=marked(one.place)) for one in explanation.findings),
        rest=tuple(one._replace(place=marked(one.place)) for one in explanation.rest),
    )


def with_namesakes_marked(profile: Profile) -> Profile:
    """Returns the profile with a `Namesake` for each path that its base name would not identify."""
    if profile.processes < 2 or not (namesakes := _namesakes(profile)):
        return profile

    relocation = Relocation(lambda module, file: namesakes.get(file))

    def marked(one: Profile) -> Profile:
        rows, parts = relocation.columns(one.columns), tuple(map(marked, one.parts))
        explanation = one.explanation and _marked_explanation(one.explanation, namesakes)
        return replace(
            one, rows=rows, heaps=relocation.heaps(one.heaps), parts=parts, explanation=explanation
        )

    return marked(profile)
