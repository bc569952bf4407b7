"""The data of a profile, and nothing else. The names that most other parts need can be imported from here."""

from .clues import Clue
from .columns import Columns
from .explanation import Explanation, Finding
from .holders import Heap, Holder, Path, Walk
from .kinds import ALLOCATED, PROFILE_KINDS, ROW_KINDS, Metric
from .memory import Balance, Memory
from .notes import INCOMPLETE_PREFIX, Code, Note, is_incomplete
from .profile import Profile, replace
from .rows import OVERFLOW, Labels, Pauses, Place, Row, Source, type_and_library
from .stacks import OncePerStack, Stack
