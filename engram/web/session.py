"""One review in the browser, from its link to its end."""

from __future__ import annotations

from collections.abc import Callable

from engram.approval import scratch
from engram.approval.plan import Plan
from engram.errors import Refused
from engram.recall.stores import Stores
from engram.web.review import Desk
from engram.web.server import serve


def review_in_browser(stores: Stores, show_link: Callable[[str], None], evidence: str = "excerpt") -> list[Plan]:
    """Serves the queue until the person finishes or goes idle, and returns the plans that they carried out."""
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    # A store that cannot be opened is better told of here than in the page.
    stores.view()
    # The flow would refuse each signature, so say so before anyone reads.
    scratch.require_person(stores.workspace, "review in the browser")
    desk = Desk(stores, whole_notes=evidence == "note")
    serve(desk, show_link)
    return desk.signed
