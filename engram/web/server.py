"""The server of `review --web`. It answers one browser tab on this machine, and nobody else.

The link's token is exchanged, once, for a pass that the tab keeps. Without the pass there is only the empty page.
"""

from __future__ import annotations

import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from engram.approval import scratch
from engram.approval.results import Plan
from engram.errors import EngramError, Refused
from engram.recall.view import Stores
from engram.text import printable
from engram.web.page import render
from engram.web.review import Entry, ReviewSession

IDLE_SECONDS = 30 * 60
_HEADERS = {
    # The page's own policy says the rest. This part works only as a header.
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_ENTRY = (
    "This link has been used, or is not this review's. For a new one, run `engram review --web` again. "
    "Your decisions and edits are kept."
)


def serve(
    session: ReviewSession, show_link: Callable[[str], None], port: int = 0, idle_seconds: float = IDLE_SECONDS
) -> None:
    """Serves the review until the person finishes it, presses Ctrl-C, or has done nothing for `idle_seconds`."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "no such port"
        raise Refused(f"Cannot listen on port {port}: {cause}. Give another --port, or none.") from None
    # Ctrl-C is a usual way to end, and what was signed before it still has to be reported.
    with listener, suppress(KeyboardInterrupt):
        site = _Site(session, idle_seconds)
        show_link(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}")
        site.server.run([listener])


class _Site:
    def __init__(self, session: ReviewSession, idle_seconds: float) -> None:
        self.token: str | None = secrets.token_urlsafe(24)
        self._pass = secrets.token_urlsafe(24)
        self._session = session
        self._idle_seconds = idle_seconds
        self._last_used = time.monotonic()
        self._calls_under_way = 0
        app = Starlette(routes=[Route("/", self._page), Route("/api/{name}", self._call, methods=["POST"])])
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            # uvicorn calls this about once a second.
            callback_notify=self._end_if_done,
            timeout_notify=0,
        )
        self.server = uvicorn.Server(config)

    async def _end_if_done(self) -> None:
        is_idle = not self._calls_under_way and time.monotonic() - self._last_used > self._idle_seconds
        if is_idle or self._session.finished:
            self.server.should_exit = True

    async def _page(self, request: Request) -> Response:
        # Another name for this address would be a page elsewhere that has pointed its own DNS here.
        if not _is_loopback(request.headers.get("host", "")):
            return _error("Open the link at 127.0.0.1 or localhost.", 403)
        return HTMLResponse(render(None), headers=_HEADERS)

    async def _call(self, request: Request) -> Response:
        host = request.headers.get("host", "")
        if not _is_loopback(host) or request.headers.get("origin") != f"http://{host}":
            return _error("Only the review's own page may ask this.", 403)
        name = request.path_params["name"]
        if name == "enter":
            return await self._enter(request)
        if not _is_same(request.headers.get("authorization", ""), f"Bearer {self._pass}"):
            return _error(_NO_ENTRY, 403)
        self._calls_under_way += 1
        try:
            return _json(await run_in_threadpool(self._session.answer, name, await request.body()))
        except (EngramError, OSError) as error:
            return _error(str(error), 409)
        except ValidationError:
            return _error("The page sent something that this Engram does not understand. Reload it.", 400)
        finally:
            self._calls_under_way -= 1
            self._last_used = time.monotonic()

    async def _enter(self, request: Request) -> Response:
        try:
            # A token is short, so whoever has none cannot make the server read much.
            is_short = 0 < int(request.headers.get("content-length", 0)) < 200
            token = Entry.model_validate_json(await request.body()).token if is_short else ""
        except ValueError:
            token = ""
        if self.token is None or not _is_same(token, self.token):
            return _error(_NO_ENTRY, 403)
        self.token = None
        return _json({"pass": self._pass})


def _is_loopback(host: str) -> bool:
    """Says whether a Host header names the browser's own machine. Its port may be any, since it may be forwarded."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or name.endswith(".localhost") or ip_address(name).is_loopback
    except ValueError:
        return False


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _json(content: Any, status: int = 200) -> Response:
    return JSONResponse(content, status, _HEADERS)


def _error(message: str, status: int) -> Response:
    return _json({"error": printable(message)}, status)


# One review in the browser, from its link to its end.


def review_in_browser(
    stores: Stores, show_link: Callable[[str], None], *, evidence: str = "excerpt", port: int = 0
) -> list[Plan]:
    """Serves the queue to a browser on this machine, until the person finishes or has been idle for half an hour.

    `show_link` is given the address, which works once. With no `port`, any free one is taken. It returns the plans that
    the person carried out.
    """
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    # A store that cannot be opened is better reported here than in the page.
    stores.view()
    # The flow would refuse each signature, so say so before anyone reads.
    scratch.require_person(stores.workspace, "review in the browser")
    session = ReviewSession(stores, whole_notes=evidence == "note")
    serve(session, show_link, port)
    return session.carried_out
