"""What following a program's processes needs from the launcher, which this package may not import."""

from enum import Enum, auto
from typing import Protocol

from ..counting.children import Command
from ..counting.lifecycle import Arguments
from ..profile.profile import Profile
from .census import Plan


class Outcome(Enum):
    """What became of a profile."""

    DELIVERED = auto()
    #: Saved, though not where it was meant to be.
    RESCUED = auto()
    LOST = auto()


class Run(Protocol):
    """What the launcher was asked for."""

    #: Whether counts come from the ledger, and so have a journal. Samples and traces have none.
    has_journal: bool
    #: Seconds between saves.
    interval: float | None
    #: The regular file that the profile goes to, if any.
    file: str | None
    #: Whether that file is a profile that can be completed from the journals.
    survives_kill: bool
    #: Whether heaps are walked. No journal has holders, so a worker must then be asked for them.
    walks_heap: bool

    def walk_heap(self) -> None:
        """The process may be about to end without its exit handlers. `read` then has the holders."""

    def read(self, is_final: bool) -> Profile:
        """What this process has measured."""

    def restart_after_fork(self) -> None: ...

    def plan_for(self, command: Command) -> Plan: ...

    def hand_down(self, function: str, arguments: Arguments) -> Arguments:
        """Makes a call that starts Python pass on what its child needs to join."""

    def deliver(self, profile: Profile) -> Outcome:
        """The run is over."""

    def needs_spool(self) -> bool:
        """Whether the file is still this run's unfinished profile."""

    def save_progress(self, profile: Profile, points_to_spool: bool, is_handover: bool = False) -> None:
        """The run goes on. At a handover the user is told of the profile's gaps, as at the end."""

    def save_pointer(self) -> bool:
        """Saves a profile that has no counts yet. Returns whether that worked."""
