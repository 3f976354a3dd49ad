"""Taking up the guidance files that a project already has."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from engram.approval.consent import Consent
from engram.changes.saving import PathLike, save_batches
from engram.plans.from_guidance import from_guidance
from engram.plans.plan import Plan
from engram.recall.stores import Stores


def take_control(stores: Stores, files: Sequence[PathLike] = (), *, consent: Consent) -> Plan:
    """Plans the instructions of guidance files, by default all that the project has. It leaves them alone."""
    from engram.intake.guidance.files import find_guidance

    project = Path(stores.existing()[0].project if stores.workspace else stores.folder)
    paths = [Path(os.path.abspath(file)) for file in files] or find_guidance(project)
    if not paths:
        return Plan(outcome="nothing", message="No guidance file was found. Name one: engram take-control FILE")
    return save_batches(stores, lambda _: [from_guidance(paths, project, skip_unreadable=not files)], consent=consent)
