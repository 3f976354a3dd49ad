"""What an approval publishes as evidence: the sentences that support a memory, and nothing else of their source.

A sentence is withheld if the person dropped it or edited words out of it, if it belongs to something private or
rejected, or if it is from a chat and nobody saw a preview. Whatever is left is shown whole in the preview.
"""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from engram.approval.results import Item, Proposal
from engram.capture.quotes import normalise_quote
from engram.capture.sanitise import sanitise
from engram.formats.candidate import Candidate, Quote, Speaker, without_candidates
from engram.formats.trace import Basis, Trace, make_trace
from engram.gates.patterns import Pattern
from engram.language.sentences import split_sentences, without_lead_ins
from engram.language.verdict import content_words

MOST_CHAT_QUOTES = 2
# Below this share of a candidate's words, the evidence is not said to support it.
_SUPPORTED_SHARE = 0.7
_SENTENCES_PER_WORD = 20
_RAREST_WORDS = 4
_LONGEST_SENTENCE = 2000
# A list item, heading, table row or fence starts a new paragraph. The first two lose their marker.
_PARAGRAPH_START = Pattern(r"[\s>]*+(?:(?:[-*+•]|\d{1,6}[.)]|#{1,6})\s+|(?=\||```|~~~))")
# Scripts that are written without spaces are compared character by character.
_WORD = Pattern(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_CHAT_NAME = Pattern(r"(?:claude|codex|copilot|gemini) chat(?: [A-Za-z0-9]{1,8})?")


class Note:
    """The sentences of a note, by their words. A candidate line is no support, even for itself."""

    def __init__(self, text: str) -> None:
        self.sentences = list(_sentences(without_candidates(text)))

    @cached_property
    def _words(self) -> list[frozenset[str]]:
        return [content_words(sentence) for _, sentence in self.sentences]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, words in enumerate(self._words):
            for word in words:
                places[word].append(place)
        return places

    def supporting(self, text: str) -> list[tuple[int, str]]:
        """Returns the sentences that hold the text's words, by line, or none if too many of the words are missing."""
        chosen: set[int] = set()
        wanted: set[str] = set()
        for _, sentence in _sentences(text):
            words = set(content_words(sentence))
            wanted |= words
            # A stray word is no reason to publish another sentence.
            fewest = min(len(words), 2)
            for _ in range(3):
                place = self._best_sentence(words, sentence)
                if place is None or len(words & self._words[place]) < fewest:
                    break
                chosen.add(place)
                words -= self._words[place]
        found = set().union(*(self._words[place] for place in chosen))
        if len(wanted & found) < _SUPPORTED_SHARE * len(wanted):
            return []
        return [self.sentences[place] for place in sorted(chosen)]

    def _best_sentence(self, words: set[str], verbatim: str) -> int | None:
        known = sorted((w for w in words if w in self._places), key=lambda w: (len(self._places[w]), w))
        places = {place for word in known[:_RAREST_WORDS] for place in self._places[word][:_SENTENCES_PER_WORD]}

        def fit(place: int) -> tuple[int, int, bool, int]:
            own = self._words[place]
            return len(words & own), -len(own), verbatim in self.sentences[place][1], -place

        return max(places, key=fit, default=None)


def _sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yields each sentence of some Markdown, with the number of the line where it starts."""
    paragraphs: list[tuple[int, list[str]]] = []
    runs_on = False
    for number, line in enumerate(text.split("\n"), 1):
        marker = _PARAGRAPH_START.regex.match(line)
        words = line[marker.end() if marker else 0 :].strip()
        if words and runs_on and not marker:
            paragraphs[-1][1].append(words)
        elif words:
            paragraphs.append((number, [words]))
        runs_on = bool(words) and not line.lstrip().startswith(("#", "|", "```", "~~~"))
    for number, lines in paragraphs:
        for span in split_sentences(lines):
            # A log has no sentences, and an excerpt of one must stay an excerpt.
            for start in range(0, len(span.text), _LONGEST_SENTENCE):
                yield number + span.first, span.text[start : start + _LONGEST_SENTENCE]


# A plan is built again after each answer.
@lru_cache(maxsize=8)
def note_in(trace: Trace) -> Note:
    return Note(trace.record["text"])


@lru_cache(maxsize=8)
def _places_in(trace: Trace) -> dict[str, tuple[int, Speaker]]:
    """Returns the line and the speaker of each sentence of a note, which may be an exported chat."""
    # It is slow to import.
    from engram.capture.chats.exports import speakers_by_line

    text, places = trace.record["text"], trace.said_by()
    if len(places) != text.count("\n") + 1:
        places = list(enumerate(speakers_by_line(text), 1))
    return {normalise_quote(sentence): places[number - 1] for number, sentence in reversed(note_in(trace).sentences)}


def words_in(*texts: str) -> set[str]:
    """Returns every word, however common: a name may be spelled like one."""
    return set(_WORD.regex.findall(unicodedata.normalize("NFC", " ".join(texts)).casefold()))


def adds_words(sentence: str, *texts: str) -> bool:
    """Says whether a sentence has a word that the texts lack, other than a lead-in such as "Remember that"."""
    return not words_in(without_lead_ins(sentence).text) <= words_in(*texts)


def repeats(sentence: str, other: str, candidate: Candidate) -> bool:
    """Says whether a sentence gives away another text, beyond what the candidate says itself."""
    theirs, own = content_words(other), content_words(sentence)
    shared = theirs & own
    is_alike = len(shared) >= _SUPPORTED_SHARE * min(len(theirs), len(own))
    return is_alike and bool(shared - content_words(f"{candidate.text}\n{candidate.context}"))


def without_sentences(candidate: Candidate, quotes: Sequence[Quote], is_withheld: Callable[[str], bool]) -> Candidate:
    """Takes sentences out of a candidate's support, with the quotes that would find them again."""
    sentence_of = dict(zip(candidate.quotes, (quote.text for quote in quotes), strict=False))
    return replace(
        candidate,
        support=tuple(sentence for sentence in candidate.support if not is_withheld(sentence)),
        quotes=tuple(words for words in candidate.quotes if not is_withheld(sentence_of.get(words, words))),
    )


def supporting_quotes(proposal: Proposal) -> list[Quote]:
    """Returns the sentences that a proposal rests on, each with its line and speaker where those are known."""
    candidate = proposal.candidate
    sentences: Iterable[str] = candidate.support
    if not candidate.quotes and proposal.trust != Basis.CHAT:
        # What earlier releases queued has whole lines.
        sentences = [sentence for _, sentence in Note("\n\n".join(sentences)).supporting(candidate.text)]
    found = {normalise_quote(quote.text): quote for quote in proposal.quotes or () if quote.found}
    places = _places_in(proposal.note) if proposal.note else {}
    quotes = []
    for sentence in dict.fromkeys(" ".join(sanitise(sentence).text.split()) for sentence in sentences):
        line, speaker = places.get(normalise_quote(sentence), (None, None))
        quote = found.get(normalise_quote(sentence)) or Quote(sentence, True, line, speaker, candidate.origin)
        quotes.append(replace(quote, text=sentence))
    return quotes


def is_from_chat(quote: Quote, basis: str) -> bool:
    return basis == Basis.CHAT or quote.speaker not in (None, Speaker.NOTE)


def is_exported_chat(note: Trace) -> bool:
    return any(speaker != Speaker.NOTE for _, speaker in _places_in(note).values())


def published_name(proposal: Proposal) -> str:
    """Names an excerpt's source. A note's file name is left out, since it may say anything."""
    if proposal.trust != Basis.CHAT:
        return "a note"
    return proposal.candidate.origin if _CHAT_NAME.regex.fullmatch(proposal.candidate.origin) else "a chat"


def quoted_excerpt(proposal: Proposal, quotes: Sequence[Quote], scope: str) -> Trace:
    """Makes the trace that holds just these sentences, and names the whole trace that they are from."""
    said_by = [(quote.line, quote.speaker) for quote in quotes if quote.line and quote.speaker]
    text = "\n".join(quote.text for quote in quotes)
    basis = Basis.CHAT if proposal.trust == Basis.CHAT else Basis.NOTE
    places = said_by if len(said_by) == len(quotes) else []
    return make_trace(text, published_name(proposal), scope, basis, (), proposal.excerpt_of, places)


def is_committed(item: Item, quote: Quote) -> bool:
    """Says whether approving an item commits all of a quote."""
    if item.proposal and item.proposal.whole_note:
        return True
    return normalise_quote(quote.text) in "".join(normalise_quote(each.text) for each in item.excerpt)


def unquoted_evidence(item: Item) -> list[Quote]:
    """Lists the supporting sentences that an item commits, and that a reader does not see among its quotes."""
    if item.proposal and item.proposal.whole_note and not item.quotes:
        origin = item.proposal.candidate.origin
        return [Quote(text, True, line, Speaker.NOTE, origin) for line, text in item.support or ()]
    quoted = [normalise_quote(quote.text) for quote in item.quotes if quote.found and is_committed(item, quote)]
    return [quote for quote in item.excerpt if not any(normalise_quote(quote.text) in text for text in quoted)]


def excerpt(lines: Sequence[str], origin: str, scope: str, trust: str) -> Trace:
    return sanitised_trace("\n".join(lines), origin or "statement", scope, trust)


def sanitised_trace(text: str, source: str, scope: str, trust: str) -> Trace:
    clean = sanitise(text)
    redactions = [
        {"kind": kind, "rule": finding.rule, "line": finding.line}
        for kind, findings in (("secret", clean.redactions), ("injection", clean.removed))
        for finding in findings
    ]
    name = sanitise(source.encode(errors="replace").decode()).text
    return make_trace(clean.text, name, scope, trust, redactions)
