"""Reads the native stacks that the core writes as text: see native/call_stacks.c."""

import os

from ..profile import Place, Stack
from ..profile.native_frames import FURTHER_FRAMES, File, unnamed_frame


def _unescaped(field: str) -> str:
    first, *rest = field.split("\\x")
    return os.fsdecode(first.encode() + b"".join(bytes.fromhex(p[:2]) + p[2:].encode() for p in rest))


class StackReader:
    """Gives one object for each distinct frame, and for each distinct stack."""

    def __init__(self) -> None:
        self._frames: dict[tuple[str, str], Place] = {}
        self._stacks: dict[str, Stack] = {"": ()}

    def _frame(self, image: str, line: str) -> Place:
        if line == FURTHER_FRAMES.function:
            return FURTHER_FRAMES
        if (image, line) not in self._frames:
            library, build_id, path = map(_unescaped, image.split(" "))
            self._frames[image, line] = unnamed_frame(library, File(path, build_id), int(line, 16))
        return self._frames[image, line]

    def stack_in(self, text: str) -> Stack:
        """Takes a native row's type, whose first line is the library, or a stack alone."""
        text = text.partition("\n")[2]
        if text not in self._stacks:
            image, frames = "", []
            for line in text.split("\n"):
                if line.startswith("@"):
                    image = line[1:]
                else:
                    frames.append(self._frame(image, line))
            self._stacks[text] = tuple(frames)
        return self._stacks[text]


def library_in(text: str) -> str:
    return text.partition("\n")[0]
