"""Listing the demos, and running one."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engram.errors import Refused
from engram.health import correction, demo, flow
from engram.health.stage import Stage, Step, Stopped


class Scenario(NamedTuple):
    about: str
    play: Callable[[Stage], None]


SCENARIOS = {
    "flow": Scenario("From a session note to signed, searchable memory.", flow.flow),
    "correction": Scenario("A correction becomes a rule that stops the same slip.", correction.correction),
    "personal-assistant": Scenario("Private memory that follows a change of mind.", demo.personal_assistant),
    "multi-agent-team": Scenario("Two agents disagree, and the policy settles it.", demo.multi_agent_team),
    "public-private": Scenario("Who sees what, and what may be published.", demo.public_private),
}


class Demo(NamedTuple):
    name: str
    ok: bool
    # How many checks passed.
    checks: int
    steps: list[Step]


def run_demo(name: str, show: Callable[[Step], None] | None, colour: bool) -> Demo:
    """Plays one scenario. One word of a name will do, if only one name has it."""
    wanted = name.strip().lower().replace("_", "-")
    names = [known for known in SCENARIOS if f"-{wanted}-" in f"-{known}-"]
    if len(names) != 1:
        raise Refused(f"There is no demo `{name}`. Choose one of: {', '.join(SCENARIOS)}.")
    steps: list[Step] = []

    def record(step: Step) -> None:
        steps.append(step)
        if show:
            show(step)

    with tempfile.TemporaryDirectory(prefix="engram-demo-") as folder, suppress(Stopped):
        SCENARIOS[names[0]].play(Stage(Path(folder).resolve(), record, colour))
    kinds = [step.kind for step in steps]
    return Demo(names[0], "failed" not in kinds, kinds.count("passed"), steps)
