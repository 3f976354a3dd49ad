"""The names of verdicts and hints, apart from the rules so that they are cheap to import."""

from enum import StrEnum


class Verdict(StrEnum):
    ADD = "ADD"
    UPDATE = "UPDATE"
    SUPERSEDE = "SUPERSEDE"
    NOOP = "NOOP"
    # A memory that outranks the candidate stands in its way. Only a plan gives this, never a comparison of words.
    CONFLICT = "CONFLICT"


class HintKind(StrEnum):
    # The two look alike and differ: the candidate may repeat the memory, or disagree with it.
    DUPLICATE = "duplicate"
    DEPENDS_ON = "depends_on"
