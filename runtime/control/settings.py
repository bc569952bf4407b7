"""What to count, in the one form in which it passes between processes: in requests, and in APROF_PARENT.

The form follows from the fields of `Scope` and `Parameters`, so a new option needs no change here.
"""

from typing import Any, NamedTuple

from ..counting.parameters import Parameters
from ..counting.patterns import Scope, patterns
from ..system.errors import ControlError


class Settings(NamedTuple):
    scope: Scope = Scope()
    recording: Parameters = Parameters()

    def to_json(self) -> dict[str, Any]:
        return self.scope._asdict() | self.recording._asdict()

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> "Settings":
        """Checks each value, and ignores other keys. A key that is missing or 0 has its default."""
        scope: dict[str, Any] = {
            name: _checked_patterns(given.get(name, [])) if default == () else bool(given.get(name))
            for name, default in Scope._field_defaults.items()
        }
        recording = (given.get(name) or None for name in Parameters._fields)
        return cls(Scope(**scope), Parameters.checked(*recording))


def _checked_patterns(given: object) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or "\0" in "".join(map(str, given)):
        raise ControlError("include and exclude are lists of package names or paths.")
    return patterns(given)
