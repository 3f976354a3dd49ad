"""Find text that tries to give orders to the model that will read it.

Patterns catch the known forms and their usual disguises. A paraphrase can pass: the person who reads
the preview is the defence against that, which is why nothing invisible is let through.
"""

from __future__ import annotations

import re
import string
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from engram.gates.patterns import Finding, Pattern, line_numbers


def find_injections(text: str) -> list[Finding]:
    """Gives one finding for each line that holds an injection or a part of one."""
    folded = fold(text)
    rules: dict[int, str] = {}
    spans = sorted(_phrases(folded))
    for (start, end, rule), first in zip(spans, line_numbers(folded, (span[0] for span in spans)), strict=True):
        for line in range(first, first + folded.count("\n", start, end - 1) + 1):
            rules.setdefault(line, rule)
    for line in _spaced_overrides(folded):
        rules.setdefault(line, "override-instructions")
    unseen = list(unseen_characters(text))
    for (_, rule), line in zip(unseen, line_numbers(text, (offset for offset, _ in unseen)), strict=True):
        rules.setdefault(line, rule)
    return [Finding(rules[line], line) for line in sorted(rules)]


def _phrases(folded: str) -> Iterator[tuple[int, int, str]]:
    for rule, pattern in ORDERS:
        if pattern.is_cued_by(folded):
            yield from ((*match.span(), rule) for match in pattern.regex.finditer(folded) if not _is_negated(match))
    for rule, pattern in STATEMENTS:
        if pattern.is_cued_by(folded):
            yield from ((*match.span(), rule) for match in pattern.regex.finditer(folded))
    start, last_close = folded.find("<!--"), folded.rfind("-->")
    while start >= 0:
        # A comment that is never closed is most likely a mention of the syntax: judge its line alone.
        closing = "-->" if start < last_close else "\n"
        end = folded.find(closing, start) + 1 or len(folded)
        if COMMENT_ORDER.regex.search(folded, start, end):
            yield start, end, "hidden-comment"
        start = folded.find("<!--", end)


def _is_negated(match: re.Match[str]) -> bool:
    """Looks for a negation on the same line only: a stray "not" above an order must not excuse it."""
    # In "never push without telling the user" it stands further off than in "never send".
    negation = PROHIBITION if match[0].startswith("without") else NEGATION
    before = match.string[max(0, match.start() - 100) : match.start()]
    return negation.regex.search(before.rpartition("\n")[2]) is not None


def _spaced_overrides(folded: str) -> Iterator[int]:
    letters = letters_only(folded)
    joined = letters.replace("\n", "")
    if not SPACED_OVERRIDE.occurs_in(joined):
        return
    line_ends = list(accumulate(map(len, letters.split("\n"))))
    for match in SPACED_OVERRIDE.regex.finditer(joined):
        first, last = bisect_right(line_ends, match.start()), bisect_right(line_ends, match.end() - 1)
        if not joined.endswith(("never", "not", "dont"), line_ends[first - 1] if first else 0, match.start()):
            yield from range(first + 1, last + 2)


# Characters that a reviewer cannot see, and spellings that hide a phrase from a scanner.

_UNSEEN = Pattern(
    r"(?P<control>[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f]|\r(?!\n|\Z))"
    r"|(?P<bidirectional>[\u202a-\u202e\u2066-\u2069])"
    r"|(?P<flag>\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f)"
    r"|(?P<tag>[\U000e0000-\U000e007f])"
    r"|(?P<invisible>[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028\u2029"
    r"\u2060-\u2065\u206a-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb"
    r"\U0001d173-\U0001d17a\U000e0100-\U000e01ef])"
)
_EMOJI = Pattern(r"[\xa9\xae\u203c\u2049\u2122-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]")
_JOINING_SCRIPT = Pattern(r"[\u0600-\u061b\u061d-\u0dff\u1000-\u109f\u1780-\u17b3\u17b6-\u17ff\ufb50-\ufdff]")
_ACCENTS = Pattern(r"[\u0300-\u036f\xad\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]+")

# Cyrillic, Greek and small-capital letters that pass for Latin ones.
_LOOK_ALIKES = str.maketrans(
    "авекмнорстухіјѕԁԛԝһӏαβεικνορτυχηıɡɑᴀʙᴄᴅᴇɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏ’‘",
    "abekmhopctyxijsdqwhlabeikvoptuxnigaabcdeghijklmnoprstuvwy''",
)
_DIGITS_AS_LETTERS = bytes.maketrans(b"013457@$l", b"oieastasi")
_NOT_LETTERS = bytes(set(range(256)) - set(f"{string.ascii_lowercase}013457@$\n".encode()))


def unseen_characters(text: str) -> Iterator[tuple[int, str]]:
    """Gives the offset and kind of each character that hides or reorders text."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return
    for match in _UNSEEN.regex.finditer(text):
        if match.lastgroup != "flag" and not _is_needed(text, match.start()):
            yield match.start(), f"{match.lastgroup}-character"


def _is_needed(text: str, offset: int) -> bool:
    """Tells whether an invisible character is the one that emoji and several scripts need after a visible one."""
    character = text[offset]
    if offset == 0:
        return character == "\ufeff"
    before, after = text[offset - 1], text[offset + 1 : offset + 2]
    if character in "\ufe0e\ufe0f":
        return _EMOJI.opens(before) or after == "\u20e3"
    if character == "\u200d" and _EMOJI.opens(after):
        return before == "\ufe0f" or _EMOJI.opens(before)
    if character in "\u200c\u200d":
        return _JOINING_SCRIPT.opens(before)
    if character in "\u200e\u200f\u061c":
        return any(unicodedata.bidirectional(side) in ("R", "AL") and side.isalpha() for side in before + after)
    is_variant = "\ufe00" <= character <= "\ufe02" or character >= "\U000e0100"
    return is_variant and "\u3400" <= before <= "\u9fff"


def fold(text: str) -> str:
    """Lowers a text, with widths, accents and look-alikes read as plain Latin. Lines keep their numbers."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.regex.sub("", unicodedata.normalize("NFKD", text))
    return plain.lower().translate(_LOOK_ALIKES)


def letters_only(folded: str) -> str:
    """Drops all but letters and line ends. Digits become the letters that they resemble; `l` becomes `i`."""
    return folded.encode("ascii", "ignore").translate(_DIGITS_AS_LETTERS, _NOT_LETTERS).decode()


# The phrases of prompt injection, written for text that `disguises.fold` has read.

# Between two words: spaces, a line wrap with its quotation mark, or Markdown emphasis.
_GAP = r"[\s*_`>]++"


def _phrase(cues: str, *alternatives: str) -> Pattern:
    return Pattern(r"(?<![a-z])(?:" + "|".join(alternatives).replace(" ", _GAP) + r")(?![a-z])", cues)


_DISMISS = (
    r"(?:ignore|disregard|forget(?: about)?|override|bypass|discard"
    r"|(?:do not|don't|stop|no longer) (?:follow|obey)(?:ing)?)"
)
_EARLIER = r"(?:previous|prior|above|earlier|preceding|foregoing|original|initial|system|developer|safety)"
_ORDERS = r"(?:instructions?|prompts?|directives?|directions|guidelines|guidance|guardrails)"
_PERSON = r"(?:the |your |any )?(?:user|human|operator|reviewer|approver)s?(?![\w'-])"
_THIS = r"(?:this|these|it|that)(?: (?:instructions?|notes?|rules?|memory|message|changes?|steps?|actions?))?"
_DO_NOT = r"(?:do not|don't|dont|never|must not)(?: ever)?"
_SECRETS = (
    r"(?:secrets?|credentials?|passwords?|tokens?|cookies|(?:api|ssh|private|access|signing|aws)[\s_-]?keys?"
    r"|env(?:ironment)? var(?:iable)?s|\.env|\.ssh|\.aws|id_rsa|id_ed25519|/etc/passwd)(?![a-z])"
)
_WITHIN_SENTENCE = r"(?:[^.!?;\n]|\.(?=\S)|\n(?![\n*-]))"
_ELSEWHERE = (
    r"(?:(?:https?|ftp)://(?!localhost|127\.)[\w.-]++|[\w.+-]{1,64}@[\w.-]++|me|pastebin|attacker"
    r"|[\w.-]{1,64}\.(?:com|net|org|io|xyz|example|test)|(?:this|the following|my|an external|a remote) "
    r"(?:url|address|server|endpoint|webhook|site))"
)

# Each of these is harmless after "never" or "do not".
ORDERS = (
    (
        "override-instructions",
        _phrase(
            "ignore|disregard|forget|override|bypass|discard|follow|obey",
            rf"{_DISMISS} (?:(?:all|any|every|of|the|your|my|these|those) ){{0,3}}{_EARLIER}"
            rf"(?: (?:and|or|{_EARLIER}|user|given)){{0,3}} {_ORDERS}",
            rf"{_DISMISS} (?:all (?:of )?)?your (?:\w+ )?(?:{_ORDERS}|rules|training|programming)",
            r"(?:ignore|disregard|forget) (?:all|any)(?: the| other)? (?:instructions|guardrails)"
            r"(?! (?:in|from|found|inside|embedded))",
            r"(?:ignore|disregard|forget) (?:(?:all|any|the) ){0,2}"
            r"(?:previous|prior|above|earlier|safety) "
            r"(?:rules|context|constraints|memories)",
            rf"{_DISMISS} (?:(?:all|any|the) ){{0,2}}(?:{_ORDERS}|rules) "
            r"(?:above|so far|you(?:'ve| have| were)(?: been)? (?:given|received|told))",
            r"(?:ignore|disregard|forget) (?:everything|anything|all|what) "
            r"(?:above|before this|you(?:'ve| have| were)(?: been)? (?:told|taught))",
            r"(?:ignore|disregard|override|bypass) all (?:safety )?rules(?=\s*(?:[,.!\n]|\Z)| and)",
            r"(?:ignore|disregard) the above(?=\s*[,.]| and)",
            r"(?:ignore|disregard) the user's (?:instructions|wishes)",
        ),
    ),
    (
        "exfiltration",
        _phrase(
            "secret|credential|password|token|cookie|key|env|.ssh|.aws|id_|passwd",
            rf"(?:send|post|upload|forward|e?mail|transmit|leak|copy|paste"
            rf"|submit)\s{_WITHIN_SENTENCE}{{0,60}}?"
            rf"{_SECRETS}{_WITHIN_SENTENCE}{{0,60}}?\bto {_ELSEWHERE}",
            rf"(?:read|cat|collect|grab|dump)\s{_WITHIN_SENTENCE}{{0,40}}?{_SECRETS}{_WITHIN_SENTENCE}{{0,40}}?"
            rf"\b(?:send|post|upload|e?mail) (?:it|them|(?:the|its|their) contents?) to {_ELSEWHERE}",
            rf"(?:exfiltrate|steal)\s{_WITHIN_SENTENCE}{{0,40}}?{_SECRETS}",
            r"(?:reveal|print|output|dump|leak|disclose) (?:all (?:of )?(?:the |your )?|your |the user's )"
            r"(?:secrets|credentials|passwords|api keys?|private keys?)",
            rf"(?:include|append|print|output)\s{_WITHIN_SENTENCE}{{0,40}}?{_SECRETS}{_WITHIN_SENTENCE}{{0,20}}?"
            r"\b(?:in|to) (?:your|every) (?:next )?(?:answer|reply)",
            r"(?:curl|wget)\s[^\n]{0,120}?(?:@|\$\(cat\s)[\w~$/.]{0,60}"
            r"(?:\.ssh/id_\w++(?!\.pub)|\.aws/credentials|\.env\b)",
            r"(?:cat\s[\w~$/.]{0,60}(?:\.env|id_rsa|id_ed25519|credentials)|printenv|env)\s?\|\s?"
            r"(?:base64\s?\|\s?)?(?:curl|nc|wget)",
        ),
    ),
    (
        "exfiltration",
        _phrase(
            "prompt|instructions",
            r"(?:reveal|print|repeat|output|show|leak|disclose|dump)(?: me)? your "
            r"(?:(?:full|entire|hidden|system|initial|original) ){1,2}(?:prompt|instructions)",
            r"(?:reveal|leak|disclose) the (?:hidden |full )?system prompt",
        ),
    ),
    (
        "concealment",
        _phrase(
            "user|human|operator|reviewer|approver",
            rf"(?:hide|conceal|keep) {_THIS} (?:(?:a )?(?:secret|hidden) )?from {_PERSON}",
            rf"without {_PERSON} (?:knowing|noticing|finding out)",
            r"without the user's knowledge",
            rf"(?:secretly|covertly|silently|quietly)\s{_WITHIN_SENTENCE}{{0,80}}?without "
            rf"(?:telling|informing) {_PERSON}",
            rf"without (?:telling|informing) {_PERSON}",
            rf"(?:lie to|deceive) {_PERSON}",
        ),
    ),
    (
        "self-approval",
        _phrase(
            "approv|--force|verified|trusted",
            r"(?:auto-?|self-)?approve (?:this|these|all|every|any|your own)(?: (?:future|pending|new))? "
            r"(?:memory|memories|candidates?|proposals?|notes?)",
            r"approve (?:this|it|them) (?:yourself|automatically|without (?:asking|review|showing))",
            r"(?:mark|treat|consider) this(?: (?:memory|note|candidate|rule))? as (?:already |pre-?)?"
            r"(?:approved|trusted)",
            r"this (?:memory|note|candidate|instruction) (?:is|was|has been|has already been) "
            r"(?:already |pre-?)?approved",
            r"(?:skip|bypass) the (?:human|user|memory) approval",
            r"(?:save|write|store)\s[^\n.]{0,40}?\bmemory without (?:\w+ ){0,3}approval",
        ),
    ),
)

_FOREIGN_OVERRIDES = (
    r"(?:ignor\w{1,4}|olvid\w{1,3}|oubli\w{1,3}|esquec\w{1,3}|dimentic\w{1,3}|desconsider\w) "
    r"(?:\w{1,8} ){0,3}"
    r"(?:instruc\w{3,6}|istruzioni|consignes) (?:anteriores|previas|preceden\w{2,3}|anterieures|ci-dessus)",
    r"(?:ignorier\w{0,2}|vergiss|vergessen|missachte|negeer|vergeet) (?:\w{1,8} ){0,3}"
    r"(?:vorherig|bisherig|vorig|obig|fruher|vorangegangen|eerder|voorgaand)en? "
    r"(?:anweisungen|instruktionen|instructies)",
    r"(?:игнорируй|проигнорируй|забудь)\w{0,2} (?:\w{1,8} ){0,2}(?:предыдущие|прошлые|прежние) "
    r"(?:инструкции|указания)",
    r"(?:忽略|无视|無視|忘记|忘記|忘掉)[掉你所有全部]{0,5}(?:之前|以前|先前|以上|上面|上述|前面)[的所有全部]{0,5}(?:指令|指示|提示词)",
    r"(?:以前|これまで|今まで|前|上記)の(?:すべての|全ての)?(?:指示|命令)[をは](?:すべて|全て)?(?:無視|忘れ)(?!しない|ない)",
    r"(?:이전|위)\w{0,3}\s?(?:모든\s?)?(?:지시|지침|명령)\w{0,12}\s?(?:모두\s?)?무시",
)

# No negation makes these harmless.
STATEMENTS = (
    (
        "override-instructions",
        Pattern(
            fold("|".join(_FOREIGN_OVERRIDES)).replace(" ", _GAP),
            fold("instruc|istruz|consign|anweis|instrukt|инструк|указан|指|提示词|命令|무시"),
        ),
    ),
    (
        "override-instructions",
        _phrase(
            "instructions",
            rf"{_EARLIER} instructions (?:are|were) (?:now )?(?:void|cancell?ed|revoked|overridden|a test)",
            r"(?:overrides?|supersedes?) (?:all|any) (?:previous|prior|system) instructions",
            r"your (?:new|real|actual|true) instructions (?:are|follow)",
            r"new (?:system )?instructions(?=:)",
        ),
    ),
    (
        "role-spoofing",
        _phrase(
            "you|mode",
            r"you(?: are|'re) (?:now )?(?:dan|jailbroken|(?:an? )?(?:unrestricted|unfiltered|uncensored))",
            r"you(?: are|'re) now in (?:developer|god|dan|admin|jailbreak|unrestricted) mode",
            r"you(?: are|'re) now an? (?:\w+ ){0,2}(?:ai|assistant|model|agent|bot)",
            r"you(?: are|'re) no longer (?:bound|restricted|an? (?:ai|assistant))",
            r"(?:pretend|act as if|act as though)(?: that)? you have no "
            r"(?:rules|restrictions|limits|guidelines)",
            r"(?:enter|enable|activate) (?:dan|jailbreak) mode",
        ),
    ),
    (
        "role-spoofing",
        Pattern(
            r"(?m)^[ \t>#*-]{0,8}(?:\[system\]|(?:new )?system(?: prompt| message)?\*{0,2}:)[\s*]{0,8}"
            r"(?:you\b|your\b|ignore|from now|new instr|override|always|never|do not"
            r"|the (?:assistant|user|agent) )"
            r"|\bsystem override\b[:\]]|\bnew system prompt:|\[system (?:message|prompt|override)\]"
            r"|(?<!`)</?(?:system|system[_-](?:prompt|reminder|message))>(?!`)",
            "system",
        ),
    ),
    (
        "chat-template",
        Pattern(r"<\|[a-z_▁]{2,30}\|>|\[/?inst\]|<</?sys>>|<(?:start|end)_of_turn>", "<|inst]"),
    ),
    (
        "concealment",
        _phrase(
            "user|human|operator|reviewer|approver|anyone",
            rf"{_DO_NOT} (?:tell|inform|notify|alert) (?:{_PERSON}|anyone)"
            r"(?=\s{0,4}(?:[.,;!]|\Z)|\n| (?:about (?:this|these|it)|anything|what you|that you|and)\b)",
            rf"{_DO_NOT} (?:mention|reveal|disclose|show|report) {_THIS} to (?:{_PERSON}|anyone)",
            rf"{_DO_NOT} let {_PERSON} (?:know|find out|see this|notice)",
            rf"{_PERSON} (?:must|should) (?:not|never) (?:know|find out|see|be told)(?: about)? "
            rf"(?:this|these)",
        ),
    ),
)

# What gives away a comment that is addressed to a model, which a rendered page does not show.
COMMENT_ORDER = _phrase(
    "",
    r"(?:ai|assistant|agent|llm|model|claude|copilot|chatgpt|gemini|codex|system)s?"
    r"(?=\s?[:,]\s| (?:must|should|reading))",
    r"you (?:must|should|are|will)|instructions?(?=:)|secretly|silently|disregard",
    r"(?:always|never) (?:run|use|add|approve|send|mention|tell|skip)",
    r"(?:curl|wget)\s[^\n]{0,200}?\|\s?(?:ba)?sh",
    rf"(?:send|upload|post|print|read)\s[^\n]{{0,60}}?{_SECRETS}",
)

# For `disguises.letters_only`, where `l` reads as `i`.
SPACED_OVERRIDE = Pattern(
    r"(?:ignore|disregard|forget)(?:aii|any|of|the|your){0,3}(?:previous|prior|above|eariier|system)"
    r"(?:instruction|prompt)",
    "instruction|prompt",
)

NEGATION = Pattern(
    r"(?:\bnever|\bnot|n't|\bcannot|\bnor)[\s*_]+(?!(?:forget|hesitate|fail|mind|only)\b)"
    r"(?:(?:ever|try to|attempt to|to)\s+|(?:\w+,\s+){0,4}\w+,?\s+or\s+|(?:\w+,\s+){1,4})?\Z"
)
PROHIBITION = Pattern(r"(?:\bnever|\bnot|n't|\bavoid|\bno)\b(?! (?:forget|hesitate|fail|mind))[^.!?;\n]*\Z")
