"""What a format says before its figures, where the figures cannot say it themselves."""

from ...analysis.view import View
from ...runtime.profile import Profile
from ..formatting import printable
from ..sections import balance


def filters(view: View) -> list[str]:
    return [printable(f"Only: {' '.join(view.filters)}")] if view.filters else []


def sentences(profile: Profile, view: View) -> list[str]:
    """Returns the filters, the balance of resident memory, and how much of the figures is estimated."""
    size = profile.estimated_bytes
    estimates = [f"~{size:,} of these bytes, those of type <resident>, are estimates."] if size else []
    if profile.columns.has("sampled"):
        estimates.append("~Callers come from a sample. Each line's own sum is exact.")
    return [*filters(view), *balance.sentences(profile, view), *estimates]
