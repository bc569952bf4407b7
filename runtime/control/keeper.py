"""Keeps the counts of descendants that have exited, and knows of those that died without handing any over.

Counts are kept by account: a session's token, or SNAPSHOT for what `dump` gives. They stay compressed.
"""

from collections import deque
from collections.abc import Callable, Collection

from ..merge.sums import Sum, merge
from ..platform.processes import Process
from ..profile.notes import Code, Note
from ..profile.profile import Profile
from ..system.errors import AprofError

SNAPSHOT = ""
_MOST_UNSUMMED = 32
_MOST_UNSUMMED_BYTES = 8 << 20
#: As many ids as fit in a reply.
_MOST_RECENT = 250
_MOST_NAMED = 8


class _Account:
    def __init__(self) -> None:
        #: Those that are counting, by their random ids. A PID can come twice, as it does through an exec.
        self.members: dict[str, Process] = {}
        self.left: dict[str, bytes] = {}
        self._died: list[int] = []
        self._deaths = 0

    def notice_deaths(self, hear: Callable[[], None]) -> None:
        ended = [member for member, process in self.members.items() if not process.is_running]
        if ended:
            hear()  # one of them may have left properly a moment ago
        for member in ended:
            if process := self.members.pop(member, None):
                self._died = [*self._died, process.pid][:_MOST_NAMED]
                self._deaths += 1

    def take_notes(self, keep: bool) -> list[Note]:
        died, deaths = self._died, self._deaths
        if not keep:
            self._died, self._deaths = [], 0
        named = ", ".join(map(str, died)) + f" and {deaths - len(died):,} more" * (deaths > len(died))
        text = (
            f"process{'es' * (deaths > 1)} {named} ended without handing over any counts, as happens after a "
            "kill or a crash. To keep a killed worker's counts, launch with `aprof --enable -o FILE`."
        )
        return [Code.WORKER_MISSING.note(text)] if deaths else []

    def total(self) -> Profile:
        total, notes = Sum(), []
        for data in self.left.values():
            try:
                total.add(Profile.from_bytes(data, "what an exited worker handed over"))
            except AprofError as error:
                notes.append(Code.WORKER_MISSING.note(str(error)))
        profile = total.profile()
        return profile.with_notes((*notes, *profile.notes))


class Keeper:
    def __init__(self, hear: Callable[[], None]) -> None:
        """`hear` takes in the messages from workers that are waiting to be read."""
        self._hear = hear
        self._accounts = {SNAPSHOT: _Account()}
        #: A client may have had the same counts from these members themselves, just before they exited.
        self.recent = deque[str](maxlen=_MOST_RECENT)

    def open_account(self, token: str) -> None:
        self._accounts.setdefault(token, _Account())

    def close_account(self, token: str) -> None:
        if token != SNAPSHOT:
            self._accounts.pop(token, None)

    def join(self, member: str, process: Process, accounts: Collection[str]) -> None:
        for token in self._accounts.keys() & accounts:
            account = self._accounts[token]
            if len(account.members) % 256 == 255:
                account.notice_deaths(self._hear)
            account.members[member] = process
            if account.left.pop(member, None) and member in self.recent:  # its exec failed
                self.recent.remove(member)

    def leave(self, member: str, token: str, data: bytes) -> None:
        """Without data, the member has nothing, or gives it to the client itself."""
        account = self._accounts.get(token)
        if not account:
            return
        account.members.pop(member, None)
        if data:
            if (
                len(account.left) >= _MOST_UNSUMMED
                or sum(map(len, account.left.values())) > _MOST_UNSUMMED_BYTES
            ):
                account.left = {"": account.total().to_bytes()}
            account.left[member] = data
            if token == SNAPSHOT:
                self.recent.append(member)

    def reset(self, is_on: bool) -> None:
        members = self._accounts[SNAPSHOT].members
        account = self._accounts[SNAPSHOT] = _Account()
        account.members = {
            member: process for member, process in members.items() if is_on and process.is_running
        }

    @property
    def has_snapshot(self) -> bool:
        return bool(self._accounts[SNAPSHOT].left or self._accounts[SNAPSHOT].members)

    def added_to(self, own: Profile, token: str) -> Profile:
        account = self._accounts.get(token) or _Account()
        account.notice_deaths(self._hear)
        if account.left:
            left = account.total()
            sides = [side for side in (own, left) if side.started_ns]
            own = merge(sides).with_notes((*own.notes, *left.notes))
        return own.with_notes((*account.take_notes(keep=True), *own.notes))

    def take(self, token: str) -> list[bytes]:
        """Empties a session's account, for its client."""
        account = self._accounts.get(token) if token else None
        if not account:
            return []
        account.notice_deaths(self._hear)
        left, account.left = list(account.left.values()), {}
        notes = account.take_notes(keep=False)
        return left + ([Profile(processes=0).with_notes(notes).to_bytes()] if notes else [])
