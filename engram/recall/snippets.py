"""The part of a memory that shows why it matched."""

from collections.abc import Iterable

from engram.index import spelling
from engram.index.terms import query_terms, spans

_ELLIPSIS = ("…", False)
_WIDTH = 200


def plain_snippet(text: str, terms: Iterable[str]) -> str:
    return text if len(text) <= _WIDTH else "".join(piece for piece, _ in snippet(text, terms))


def snippet(text: str, terms: Iterable[str], width: int = _WIDTH) -> list[tuple[str, bool]]:
    """Returns at most `width` characters of the text, in pieces, with `…` where it was cut. True marks a match."""
    places = _places(text, terms)
    start, end = _window(text, places, width)
    pieces = [_ELLIPSIS] if start else []
    shown = start
    for first, last in _merged(places):
        first, last = max(first, start), min(last, end)
        if first < last:
            pieces += [(text[shown:first], False), (text[first:last], True)]
            shown = last
    pieces.append((text[shown:end], False))
    if end < len(text):
        pieces.append(_ELLIPSIS)
    return [piece for piece in pieces if piece[0]]


def _places(text: str, words: Iterable[str]) -> list[tuple[int, int, str]]:
    terms = [entry for typed in words for entry in query_terms(typed).items()]
    everything = sorted(spans(text, initials={term[0] for term, _ in terms}))
    present = {term for _, _, term in everything}
    wanted = set()
    for term, word in terms:
        if term in present:
            wanted.add(term)
        elif term.isalpha() and len(term) >= spelling.SHORTEST_PREFIX:
            # The word matched by a guess, so show what was guessed.
            longer = {other for other in present if other.startswith(term)}
            wanted |= longer or present.intersection(spelling.roots(term)) or spelling.corrections(word)
    return [span for span in everything if span[2] in wanted]


def _window(text: str, places: list[tuple[int, int, str]], width: int) -> tuple[int, int]:
    """Finds the earliest stretch with the most different terms, cut between words where that is possible."""
    lead = width // 5
    anchor, most = 0, 0
    latest: dict[str, int] = {}
    for first, last, term in places:
        latest[term] = first
        near = [place for place in latest.values() if last - place <= width - lead]
        if len(near) > most:
            anchor, most = min(near), len(near)
    start = max(0, min(anchor - lead, len(text) - width))
    if start:
        start = text.find(" ", start - 1, anchor) + 1 or start
    end = min(start + width, len(text))
    if end < len(text) and (space := text.rfind(" ", end - lead, end + 1)) > anchor:
        end = space
    return start, end


def _merged(places: list[tuple[int, int, str]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last, _ in places:
        if merged and first <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return merged
