"""Tell a person's standing instruction from the task in hand. In a chat, most orders are for once."""

from __future__ import annotations

import re

from engram.gates.patterns import Pattern
from engram.language.grammar import Mood, mood
from engram.language.lasting import any_of, is_english, is_of_the_moment, is_open, is_passing, length, own_words
from engram.language.sentences import Remark, Signal

_HABIT = any_of(
    r"(?:^|(?<=[,;:-] )|(?:we|you|i|should|must|please|to|and|but) )(?:always|never)(?! mind| (?:said|asked|\w+ed)\b)",
    r"(?:is|are) (?:always|never) \w+ed|from now on|going forward|in (?:the )?future|as a rule",
)
_PREFERENCE = any_of(
    r"(?:i|we)(?: \w+ly| also| much)? (?:prefer|hate|dislike|(?:don't|do not) (?:ever )?(?:like|want|use|allow|do))",
    r"(?:i|we)(?:'d| would) (?:rather|prefer)|(?:i|we) (?:want|like|expect|need) (?:all|every|my|our|\w+[^s\W]s)",
    r"^we(?: \w+ly| also| only)? (?:use|keep|write|follow|put|name|run|deploy|call|store|don't|do not|want(?! to))",
    r"^(?:prefer|avoid|(?:stop|quit) \w+ing|no more)|you(?:'re| are) not (?:allowed|supposed) to|i(?:'ve)? told you",
    r"^it(?:'s| is) \S+(?: here)?, not",
    r"(?:is|are) (?:forbidden|banned|not allowed|off[- ]limits)",
)
_EVERY_TIME = any_of(
    r"whenever|(?:every|each|any) time|by default|everywhere|anywhere|ever",
    r"(?:for|in) (?:all|every|everything|any|new)|all new",
    r"(?:before|after|when) (?:you|every|each|any|\w+ing)|without (?:asking|my)|unless i|^if you",
    r"(?:in|for|on) (?:this|our) (?:repo|repository|project|codebase|team)",
)
_MANNER = Pattern(r"(?:only )?(?:use|keep|write|name|put|stick|answer|reply|respond|run|indent|format|follow|be)\b")
_ASKS = any_of(r"you (?:should|must|need to|have to)|(?:want|like|need) you to")
_CONTRAST = any_of(r"instead|rather than|not|only|never")
_PROHIBITION = Pattern(
    r"(?:don't|dont|do not) (?!worry|bother|know|think|see|understand|care|get\b|do\b|(?:change|fix) the)"
)
# "Migrations go in db/" and "every handler must log" speak of a whole kind of thing.
_OF_A_KIND = Pattern(
    r"(?!the |it |i |my |there |that |you )(?:[\w`-]+ ){1,5}(?:should|must|shouldn't|mustn't)\b"
    r"|(?:all|every|each|any) .{1,60} (?:needs?|ha(?:ve|s) to|gets?)\b"
    r"|(?:[\w-]+ ){0,2}[\w-]+s (?:go|belong|live|stay|need|have to) |no [\w -]{3,40} (?:in|on|without) "
)
_POINTS_AT_THE_TASK = any_of(r"this(?! (?:repo|repository|project|codebase|team))|these|those|(?:that|it)(?=\W*$)")
_IN_OTHER_LANGUAGES = any_of(
    r"immer|nie|niemals|ab jetzt|in zukunft|siempre|nunca|a partir de ahora|sempre|toujours|jamais|désormais",
    r"всегда|никогда|запомни|merk dir|recuerda",
)
_UNSPACED = Pattern(r"以后|今后|不要|总是|始终|必须|一律|禁止|每次|今後|必ず|常に|ないで|항상|절대|앞으로")


def is_instruction(remark: Remark) -> bool:
    """Tells whether a person's sentence says how things are to be done from here on."""
    text, signals = remark
    lowered = own_words(text)
    if length(text) < 2 or is_open(text):
        return False
    if is_of_the_moment(re.sub(r"(?i)\bagain\b", "", text)):
        return False
    if Signal.REQUEST in signals or Signal.STANDING in signals:
        return True
    if not is_english(text):
        return _IN_OTHER_LANGUAGES.occurs_in(lowered) or _UNSPACED.occurs_in(lowered)
    if _HABIT.occurs_in(lowered):
        return True
    form = mood(lowered)
    is_order = form == Mood.ORDER or _MANNER.opens(lowered) or _ASKS.occurs_in(lowered)
    if is_order and _EVERY_TIME.occurs_in(lowered):
        return True
    if form == Mood.ORDER and re.match(r"(?!fix|check|run|find|list|update|remove|delete)\w+ (?:every|any) ", lowered):
        return True
    if _POINTS_AT_THE_TASK.occurs_in(lowered) or length(text) < 3:
        return False
    if _PREFERENCE.occurs_in(lowered) or _OF_A_KIND.opens(lowered) or _PROHIBITION.opens(lowered):
        return True
    if Signal.CORRECTION in signals and form == Mood.PRESENT and not re.match(r"(?:the|it|that|there|you)\b", lowered):
        return not is_passing(text)
    is_of_a_kind = (
        re.match(r"\w+ (?:your |all |(?!the |an? )[a-z]+ )?[a-z]+[^su\W]s (?!for |of )\w", lowered) is not None
    )
    return _MANNER.opens(lowered) and (Signal.CORRECTION in signals or _CONTRAST.occurs_in(lowered) or is_of_a_kind)
