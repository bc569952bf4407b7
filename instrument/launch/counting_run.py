"""What one process of a launched program measures: its allocations, and walks of its heap if asked."""

import os

from ..analysis.view import WALKED
from ..runtime import _core
from ..runtime.control.heap_watch import HeapWatch, Pieces, WholeRun
from ..runtime.control.peak_walks import PeakWalks
from ..runtime.counting.walking import has_much_to_explain
from ..runtime.profile import Profile
from ..runtime.system.errors import warn
from ..runtime.system.text_stream import ErrorStream
from .process import switch
from .run_settings import RunSettings


class CountingRun:
    #: Whether the counts are in a journal, which can be read even after a kill. Samples are not.
    has_journal = True

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        #: A worker is then asked for a last walk before the program ends it.
        self.walks_heap = settings.view.section in WALKED
        self._watch: HeapWatch | None = None

    def begin(self) -> None:
        """Called again after each fork. The switch starts the counts afresh by itself."""
        self._watch = None
        if self._settings.view.section == "explain":
            self._watch = PeakWalks(self._settings.first.pid, WholeRun(), seeks_waste=True)
        elif self.walks_heap and self._settings.view.measure == "peak":
            self._watch = PeakWalks(self._settings.first.pid)
        elif self.walks_heap:
            schedule = WholeRun() if self._settings.view.section == "leaks" else None
            self._watch = HeapWatch(schedule, self._settings.first.pid)

    @property
    def walks_as_it_runs(self) -> bool:
        """Whether there are walks before the one at exit."""
        view = self._settings.view
        return self.has_journal and self.walks_heap and (view.section != "holders" or view.measure == "peak")

    def finished_walks(self) -> Pieces:
        return self._watch.pieces() if self._watch else {}

    def wait_for_walker(self) -> None:
        if self._watch:
            self._watch.wait_for_walker()

    def walk_heap(self) -> None:
        """Walks now, for a process that may end without its exit handlers. `read` then has the holders."""
        if self._watch:
            self._watch.walk_at_exit()
            self._watch.wait()

    def _announce_last_walk(self) -> None:
        """On a large heap `explain` takes long enough at the end to be mistaken for a hang."""
        is_first = os.getpid() == self._settings.first.pid
        if self._settings.view.section == "explain" and is_first and ErrorStream().isatty():
            warn("the program has ended. Inspecting its heap takes a few seconds for each million objects.")

    def read(self, is_final: bool) -> Profile:
        if is_final:
            measure = self._settings.view.measure
            if not self._watch and measure != "allocated" and has_much_to_explain(measure == "live"):
                self._watch = HeapWatch(None, self._settings.first.pid)
            if self._watch:
                # Waiting for a turn to walk prolongs the process's life, which must not add to a joint peak.
                _core.read_record()
                _core.leave_family()
                self._watch.stop()
                self._announce_last_walk()
                self._watch.walk_at_exit()
            switch.close_all()
            if self._watch:
                if self._settings.view.section == "explain":
                    self._watch.read_finished()  # while the last walker has the other processor
                self._watch.wait()
        profile = self._watch.added_to(switch.snapshot()) if self._watch else switch.snapshot()
        return profile if self._settings.view.source else profile.without_sources()
