"""What is recorded beside the counts, and the checks of the numbers that users give for that."""

from typing import NamedTuple

from ..storage.file import MAX_STACK_DEPTH
from ..system.errors import OptionError

#: Thirty days. A longer duration is more likely a slip, such as milliseconds given for seconds.
MAX_SECONDS = 30 * 24 * 3600
_LEAST_SECONDS = 0.01
DEFAULT_INTERVAL_MS = 10.0
SAMPLED = "sampled"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600}


def stack_depth(value: object) -> int | str:
    """Returns a number of frames, or `SAMPLED`."""
    if isinstance(value, str) and value.strip().lower() == SAMPLED:
        return SAMPLED
    if isinstance(value, str) and value.strip().lower() == "all":
        return MAX_STACK_DEPTH
    depth = int(value) if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20 else value
    if type(depth) is not int or not 1 <= depth <= MAX_STACK_DEPTH:
        allowed = f"a whole number from 1 to {MAX_STACK_DEPTH:,}, 'all' or 'sampled'"
        raise OptionError(f"a stack depth is {allowed}, not {value!r}.")
    return depth


def _duration(value: object, what: str, unit: str, least: float, most: float = MAX_SECONDS) -> float:
    try:
        number = float(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else -1
    except (ValueError, OverflowError):
        number = -1
    if not least <= number <= most:
        raise OptionError(f"{what} is a number of {unit} from {least:g} to {most:,.0f}, not {value!r}.")
    return number


def timeline_step(value: object) -> float:
    return _duration(value, "a timeline's step", "milliseconds", 1, 3_600_000)


def sampling_interval(value: object) -> float:
    return _duration(value, "the sampling interval", "milliseconds", 0.1, 60_000)


def seconds(value: object) -> float:
    """Takes a number of seconds, or a text such as "90s", "10m", "2h" or "1d"."""
    number, unit = value, 1
    if isinstance(value, str) and (suffix := value.strip()[-1:]) in _SECONDS_IN:
        number, unit = value.strip()[:-1], _SECONDS_IN[suffix]
    try:
        return unit * _duration(number, "a duration", "seconds", _LEAST_SECONDS / unit, MAX_SECONDS / unit)
    except OptionError:
        forms = "a number of seconds, or has a unit as in 90s, 10m, 2h or 1d"
        raise OptionError(f"a duration is {forms}, from {_LEAST_SECONDS:g}s to 30d, not {value!r}.") from None


def percentage(value: object) -> float:
    try:
        number = float(str(value).strip().removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number < float("inf"):
        raise OptionError(f"give a percentage such as 5%, not {value!r}.")
    return number


class Parameters(NamedTuple):
    """What a window records beside the counts. The defaults are those that users get."""

    stack_depth: int = 1
    threads: bool = False
    #: In milliseconds; 0 for none.
    timeline: float = 0
    heap_at_gc: bool = False
    native: bool = True
    #: Whether callers are sampled. A `stack_depth` over 1 asks for exact ones, and wins.
    sampled: bool = False

    @classmethod
    def checked(
        cls,
        depth: object,
        threads: object,
        timeline: object,
        heap_at_gc: object,
        native: object,
        sampled: object = False,
    ) -> "Parameters":
        """Takes the values as a user or a client gave them. Raises OptionError."""
        frames = 1 if depth is None else stack_depth(depth)
        step = 0 if timeline is None else timeline_step(timeline)
        exact, is_sampled = (frames, bool(sampled)) if isinstance(frames, int) else (1, True)
        return cls(exact, bool(threads), step, bool(heap_at_gc), bool(native), is_sampled)

    @property
    def frames(self) -> int:
        """The most frames that are recorded for an allocation."""
        return MAX_STACK_DEPTH if self.sampled and self.stack_depth == 1 else self.stack_depth

    @property
    def detail(self) -> tuple[int, bool, bool]:
        """As the core takes it: how many callers, whether to keep threads apart, and whether to sample."""
        return self.frames - 1, self.threads, self.frames != self.stack_depth

    def widened(self, other: "Parameters") -> "Parameters":
        """Returns one that records all that either does."""
        return Parameters(
            max(self.stack_depth, other.stack_depth),
            self.threads or other.threads,
            other.timeline or self.timeline,
            self.heap_at_gc or other.heap_at_gc,
            self.native or other.native,
            self.sampled or other.sampled,
        )


#: What `explain` records. Its timeline shows whether another moment would be the peak after a change.
FOR_EXPLAINING = Parameters(timeline=10, sampled=True)
