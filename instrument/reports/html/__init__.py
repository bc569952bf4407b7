"""One offline HTML page. `page/` has its source, and `page/src/document.ts` describes the data."""

import base64
import json
import os
import re
import zlib

from ...analysis.difference import Difference, HeapDifference
from ...analysis.finding_changes import FindingChanges
from ...analysis.view import View
from ...runtime.profile import Profile
from . import documents


def _asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as stream:
        return stream.read()


def _page(document: documents.Document) -> str:
    # In base64 the data cannot close its script element. The page shows it only as text nodes.
    text = json.dumps(document, separators=(",", ":"))
    data = base64.b64encode(zlib.compress(text.encode())).decode()
    template = _asset("page.html")
    return re.sub(r"\{\{([\w.-]+)\}\}", lambda slot: data if slot[1] == "data" else _asset(slot[1]), template)


def render(profile: Profile, view: View) -> str:
    return _page(documents.of_profile(profile, view))


def render_difference(difference: Difference | HeapDifference, findings: FindingChanges | None = None) -> str:
    return _page(documents.of_difference(difference, findings))
