"""Settling records that annul each other."""

from collections.abc import Mapping, Set


def settle(annulled_by: Mapping[str, Set[str]]) -> tuple[set[str], set[str]]:
    """Returns the records that stand, and those left undecided in a circle. One that falls annuls nothing."""
    standing: set[str] = set()
    fallen: set[str] = set()
    undecided = set(annulled_by)
    while True:
        standing |= {name for name in undecided if annulled_by[name] <= fallen}
        fallen |= {name for name in undecided if annulled_by[name] & standing}
        if undecided.isdisjoint(standing | fallen):
            return standing, undecided
        undecided -= standing | fallen
