"""The report and the demos."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from engram.api.base import Base

if TYPE_CHECKING:
    from engram.oversight.demo.runner import Demo
    from engram.oversight.demo.stage import Step
    from engram.oversight.report.page import Report


class Reporting(Base):
    def report(self, output: str | os.PathLike[str] | None = None, *, actor: str | None = None) -> Report:
        """Writes one self-contained HTML page, by default in the user's cache folder."""
        from engram.oversight.report.page import write_report

        place = None if output is None else os.path.join(self._folder, output)
        return self._read(lambda library: write_report(library, place), actor)

    @staticmethod
    def demos() -> dict[str, str]:
        """What each demo shows, by its name."""
        from engram.oversight.demo.runner import SCENARIOS

        return {name: scenario.about for name, scenario in SCENARIOS.items()}

    @staticmethod
    def demo(name: str, *, show: Callable[[Step], None] | None = None, colour: bool = False) -> Demo:
        """Runs a scenario in a scratch repository, up to its first failed check. `show` gets each step as it comes."""
        from engram.oversight.demo.runner import run_demo

        return run_demo(name, show, colour)
