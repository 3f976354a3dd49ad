"""Evaluation data that lives beside the repository and is never copied into it."""

from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]


def shared_data(name):
    path = PROJECT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the evaluation data {name} is not beside this checkout", allow_module_level=True)
    return path
