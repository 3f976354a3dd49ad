"""Cut a paragraph into sentences, and take off the words that only lead into one."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

from engram.gates.patterns import Pattern

# What ends a sentence in Arabic, Urdu, Devanagari, Armenian, Ethiopic and Burmese text.
OTHER_STOPS = "\u061f\u06d4\u0964\u0965\u0589\u1362\u104b"
_BOUNDARY = Pattern(
    r"(?P<code>`[^`\n]{1,300}`|\"(?<![^\s(]\")(?=\w)[^\"\n]{1,200}[.!?] (?=[^\"\n]{1,200}\S\"(?!\w))"
    r"|\([^()\n]{1,200}[^().!?\n]\))"
    r"|(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\bcf)(?<!\bapprox)(?<!\bincl)(?<!\bbzw)(?<!\bz\.B)"
    r"(?!(?<=\betc)\. [a-z])[.!?][\"'”’“»)*]{0,3}(?=\xa0?[ \t])"
    rf"|[。！？{OTHER_STOPS}\n]"
)
_UNFINISHED = Pattern(
    r"(?:[,(，、]|\b(?:a|an|the|and|or|but|of|to|in|on|at|by|for|with|from|that|is|are|be|so|as|than"
    r"|must|not))$"
)
_REQUEST = (
    r"(?:(?:can|could|will) you |i (?:want|need) you to )?(?:please |always )?"
    r"(?:remember|memori[sz]e|(?:do not|don't|never) forget|make a note"
    r"|(?:save|add) (?:this )?to (?:your )?memory|note for (?:the )?(?:future|later|next time))"
    r"(?: this| for (?:the future|next time|(?:the|our) (?:whole )?team|everyone))?"
    r"(?: that\b| to\b|[:,]|(?= (?!when|how|what|this|that|me)\w))|请?记住[:：，]?"
)
_STANDING = (
    r"(?:from (?:now|here) on|going forward|in (?:the )?future|for (?:the )?future(?: reference)?"
    r"|(?:for )?next time(?=[,:])"
    r"|as a (?:general )?rule|in general"
    r"|(?:we |the team |everyone )?(?:have |all |also )?(?:decided|agreed)"
    # "We decided to restart the server" tells what happened. Cut down, it would be an order.
    r"(?: that| to(?= (?:always|never|not|only|stop \w+ing|use|keep|prefer|avoid|require|store|write|name|pin)\b))?"
    r"(?! on| against| with| to| not)"
    r"|(?:the |our |new |team |house )?(?:rule(?: of thumb)?|convention|policy|decision)"
    r"(?: going forward)?(?: is that| is to| is:|:))\b[:,]?"
    r"|(?:the |our |new |team |house )?(?:rule(?: of thumb)?|convention|policy|decision)(?: is)?:"
    r"|以后|今后|今後は"
)
_INSIGHT = (
    r"(?:please )?(?:note that|(?:keep|bear) in mind(?: that)?)|(?:it )?turn(?:s|ed) out(?: that)?"
    r"|(?:i |we )?(?:learned|learnt|discovered|reali[sz]ed)(?: that|:)"
    r"|(?:i |we )?(?:found(?: out)?|confirmed|noticed) that|(?:just )?so you know"
    r"|for (?:the record|context|reference)"
    r"|(?:the )?(?:root cause|cause|catch|trick|lesson|takeaway|reason) (?:is|was) that|be aware that"
    r"|(?:fyi|til|heads[- ]up|n\.?b\.?)(?!\w)|(?:it's )?worth (?:noting|knowing|remembering)(?: that)?"
    r"|(?:the |one |key |main |important |a )?"
    r"(?:note(?: to self)?|important|gotcha|lesson(?:s? learned)?|learning|takeaway|tip|fact|caveat"
    r"|warning|reminder|finding|root cause|conclusion|good to know|what matters|thing to (?:know|note|remember))"
    r"(?: for \w+(?: \w+)?)?:"
    r"|\w+ (?:said|says|explained|mentioned|confirmed|noted|pointed out|reminded (?:us|me|everyone)) that"
)
_CORRECTION = (
    r"(?:no|nope|wrong|wait|stop|not quite|that's wrong|careful)(?:[,.!:]| [-–—])|actually\b"
    r"|不对[，,]|不[，,]"
)
_FILLER = (
    r"(?:and|but|also|so|oh|ok|okay|btw|by the way|anyway|please|pls|plz|plus|hey|ah|hmm|ugh|basically"
    r"|apparently|currently)(?=[ ,:])"
    r"|(?:you know|yes|yeah|yep|right|well|sure|thanks|great|good|cool|nice|again|finally|however|lastly|sorry|got it"
    r"|one (?:more |last |other )?thing|another thing)(?:[,:!]| [-–—])|另外[，,]?"
    r"|\[?\d\d?:\d\d(?: ?[ap]m| utc)?\]?(?= )"
)
_LEAD_IN = Pattern(
    rf"(?i)(?:(?P<request>{_REQUEST})|(?P<standing>{_STANDING})|(?P<insight>{_INSIGHT})"
    rf"|(?P<correction>{_CORRECTION})|{_FILLER})[ ,:–—-]*+"
)
_POLITE_ORDER = Pattern(
    r"(?i)(?:can|could|will|would) you (?:please )?"
    r"(?=always|never|not |stop \w+ing|.*\b(?:from now on|going forward|in this (?:repo|project))\?$)(?:mind )?"
)
_TRAILER = Pattern(
    r"(?i),? (?:(?P<standing>from now on|going forward)|(?P<request>(?:please )?remember th(?:at|is))"
    r"|please|btw|thanks|ok)(?=[.!]?$)"
)


class Signal(StrEnum):
    """What the words that lead into a sentence say of it."""

    REQUEST = "request"
    STANDING = "standing"
    INSIGHT = "insight"
    CORRECTION = "correction"


class Span(NamedTuple):
    text: str
    first: int
    last: int


class Remark(NamedTuple):
    """A sentence without its lead-ins, and what they said of it."""

    text: str
    signals: frozenset[Signal]

    def with_signals(self, more: frozenset[Signal]) -> Remark:
        return Remark(self.text, self.signals | more)


def unwrap(lines: list[str]) -> list[str]:
    """Gives each line with what follows it: a space where it was wrapped, a newline where a remark ends."""
    is_punctuated = lines[-1].rstrip("\"')*`").endswith((".", "!", "?", ":", "。"))
    joined = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_full = len(line) + len(following.partition(" ")[0]) >= (68 if following[:1].isupper() else 20)
        if _UNFINISHED.regex.search(line[-12:]) or (is_punctuated and is_full and not line.endswith(":")):
            joined.append(line if line[-1:] >= "\u3000" else f"{line} ")
        else:
            is_wrapped_cjk = is_punctuated and len(line) >= 25 and "\u3000" <= line[-1] <= "\u9fff"
            joined.append(line if is_wrapped_cjk else f"{line}\n")
    return joined


def split_sentences(lines: list[str]) -> Iterator[Span]:
    """Yields each sentence, with the indexes of its first and last line."""
    pieces = unwrap(lines)
    text = "".join(pieces) + "\n"
    line_ends = list(accumulate(map(len, pieces)))
    start = 0
    for boundary in _BOUNDARY.regex.finditer(text):
        if boundary["code"]:
            continue
        span = text[start : boundary.end()]
        if sentence := span.strip():
            offset = start + len(span) - len(span.lstrip())
            yield Span(sentence, bisect_right(line_ends, offset), bisect_right(line_ends, offset + len(sentence) - 1))
        start = boundary.end()


def without_lead_ins(sentence: str) -> Remark:
    text = re.sub(r"(?<![\w/*`])\*\*(?=\w)([^*]{1,200})\*\*(?!/)", r"\1", sentence)
    signals = set()
    # A polite request is an order, though it is written as a question.
    if asked := _POLITE_ORDER.regex.match(text):
        text = text[asked.end() :].rstrip("?")
    while lead_in := _LEAD_IN.regex.match(text.replace("’", "'")):
        signals.add(lead_in.lastgroup or "")
        text = text[lead_in.end() :]
    if trailer := _TRAILER.regex.search(text, max(0, len(text) - 30)):
        signals.add(trailer.lastgroup or "")
        text = text[: trailer.start()] + text[trailer.end() :]
    if Signal.REQUEST in signals and re.match(r"(?i)(?:can|could|will) you", sentence):
        text = text.rstrip("?")
    return Remark(text, frozenset(map(Signal, signals - {""})))
