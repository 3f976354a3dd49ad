"""What the page may send to the server. Items are named by key, since their numbers can move."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Entry(_Strict):
    token: str


class About(_Strict):
    id: str


class LoadQuery(_Strict):
    prompt: str = ""
    path: str = ""


class MemoryAction(_Strict):
    action: Literal["update", "confirm", "archive"]
    id: str
    # The whole new file, or the reason to archive.
    text: str = ""


class Draft(_Strict):
    """What the person has changed in the plan."""

    # The fields of a candidate that were changed in its form.
    edits: dict[str, dict[str, str]] = {}
    plain_adds: list[str] = []
    # The word of the choice that was made for a stale or contested memory.
    choices: dict[str, str] = {}
    actions: dict[str, MemoryAction] = {}
    excerpt: bool = False
    # How many of the waiting candidates to plan.
    window: PositiveInt = 100
    # Take in what has been proposed since the last plan.
    afresh: bool = False


class SignRequest(Draft):
    # Of the plan that the page showed.
    digest: str
    approve: list[str]
    reject: list[str]
