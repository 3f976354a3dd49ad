"""The targets for the rules, on real notes and real edits."""

import runpy
from pathlib import Path

import pytest
from support.shared import shared_data


@pytest.fixture(scope="module")
def capture():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "capture.py"))


def test_real_notes(capture):
    folder = shared_data("real-notes")
    figures = capture["phrase_figures"](folder, capture["candidates_by_file"](folder))
    assert figures["skip phrases let through"].ratio <= 0.08
    assert figures["keep phrases held"].ratio >= 0.25


def test_real_edits(capture):
    figures = capture["verdict_figures"](shared_data("real-edits") / "pairs.jsonl")
    assert figures["contradictions that get ADD with no hint"].ratio <= 0.10
    assert figures["false NOOPs"].ratio == 0
    assert figures["ADD pairs given another verdict"].ratio <= 0.03
    assert figures["ADD pairs hinted"].ratio <= 0.35
