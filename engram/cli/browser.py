"""`engram review --web`, on the terminal's side."""

from __future__ import annotations

import threading

import click

from engram.cli.output import bold, connect, finish, say
from engram.text import printable


def review_in_browser(evidence: str, opens: bool) -> int:
    """Prints the link, serves the review until it ends, and says what was signed."""

    def show_link(link: str) -> None:
        say(f"Review at {bold(link)}\nThe link works once. To stop, press Finish there, or Ctrl-C here.")
        if opens:
            # A browser in the terminal would not return until it is closed, and the server has yet to start.
            threading.Thread(target=click.launch, args=[link], daemon=True).start()

    plans = connect().review_web(show_link, evidence=evidence)
    messages = [printable(plan.message) for plan in plans]
    return finish({"plans": plans}, *(messages or ["The review has ended. Nothing was written."]))
