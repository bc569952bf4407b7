"""What a format says before its figures, where the figures cannot say it themselves."""

from ..reports.selection import is_filtered
from ..reports.view import View
from ..runtime.model import balances
from ..runtime.model.naming import printable
from ..runtime.model.profile import Profile


def balance(profile: Profile, view: View) -> list[str]:
    """For `--peak` and `--live`."""
    return [] if view.measure == "allocated" else balances.sentences(profile, view.measure, is_filtered(view))


def filters(view: View) -> list[str]:
    return [printable(f"Only: {' '.join(view.filters)}")] if view.filters else []


def estimates(profile: Profile) -> list[str]:
    size = profile.estimated_bytes
    return [f"~{size:,} of these bytes, those of type <resident>, are estimates."] if size else []
