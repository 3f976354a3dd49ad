"""Tell a person's standing instruction from the task in hand. In a chat, most orders are for once.

An order stands if it says when it holds, as in "always" or "before you commit", or if it is about a kind of thing.
"Wrap errors with context" is about a kind, and "wrap the call in a try block" is about one thing.
"""

from __future__ import annotations

import re

from engram.gates.patterns import Pattern
from engram.language import lasting
from engram.language.grammar import Mood, mood
from engram.language.lasting import any_of
from engram.language.sentences import Remark, Signal

_PLURAL = r"[\w-]+[^su'\W]s"
# Words that only soften or stress the order that follows them.
_FRAME = Pattern(
    r"(?:let's|try to|absolutely|whatever you do,|for [\w.+#-]+,|it(?:'s| is) (?:better|best) to"
    r"|feel free to|(?:make sure|ensure|be sure)(?: to| that)?(?: you)?"
    r"|it(?:'s| is) (?:\w+ )?(?:important|critical|essential|vital) (?:that|to)(?: you)?"
    r"|(?:i|we)(?:'d| would)? (?:want|like|need|expect) you to|you (?:should|must|need to|have to)(?! not)) "
)
_CLAUSE_BREAK = Pattern(r",? (?:so|but) |, and |[:;] | [-–—] ")
# "Never seen this" and "always the same error" order nothing.
_NO_ORDER = r"(?! (?:mind|said|got|saw|seen|had|heard|the|\w+[^e]ed)\b)"
_ABSOLUTE = Pattern(rf"(?:always|never|i never(?= want)|(?:don't|do not)(?: ever|, under any)){_NO_ORDER} ")
_FOR_ONCE = any_of(r"yet|for now|this (?:once|time)")
_HABIT = any_of(
    rf"(?:^|(?<=[,;:-] )|(?:we|you|i|should|must|please|to|and|but) )(?:always|never){_NO_ORDER}",
    r"(?:is|are) (?:always|never) \w+ed|from now on|going forward|in (?:the )?future|as a rule|^next time",
    r"(?:our|my|the) (?:convention|rule|policy|preference|style|standard)(?: here| in (?:this|our) \w+)? is",
)
_PREFERENCE = any_of(
    r"(?:i|we)(?: \w+ly| also| much)? (?:prefer|hate|dislike|(?:don't|do not) (?:ever )?(?:like|want|use|allow|do))",
    r"(?:i|we)(?:'d| would) (?:rather|prefer|appreciate it if)",
    rf"(?:i|we) (?:want|like|expect|need) (?:all|every|my|our|{_PLURAL})(?! \w+ to pass)",
    rf"(?:i|we) (?:want|like) (?!the |to |an? |some |more |all |two |three )[a-z]+ {_PLURAL}",
    r"^we(?: \w+ly| also| only)? (?:use|keep|write|follow|put|name|run|deploy|call|store|don't|do not|want(?! to))",
    r"^(?:prefer|favou?r|avoid|refrain from|default to|(?:stop|quit) \w+ing|no more|hands off)|i(?:'ve)? told you",
    r"you(?:'re| are) not (?:allowed|supposed) to|^you (?:(?:should|must) ?n[o']t|(?:can't|cannot|may not) use)",
    r"^(?:no need|you (?:don't|do not) (?:need|have)) to (?:ask|check with|confirm|explain|summari[sz]e|apologi[sz]e)",
    r"^it(?:'s| is) \S+(?: here)?, not|^leave (?:\S+ ){1,4}alone",
    r"(?:is|are) (?:forbidden|banned|not allowed|off[- ]limits|read-only)",
)
_EVERY_TIME = any_of(
    r"whenever|(?:every|each|any) time|by default|anywhere|ever",
    r"(?:for|in|with|on) (?:all|every|each|everything|any|anything|new)|all new|your (?:answers|replies|responses)",
    r"(?:before|after|when) (?:you(?! are done|'re done)|every|each|any|\w+ing(?! the))|without (?:asking|my)",
    r"unless i|^only \w+ (?:when|if)|^if (?:you|an?|any)",
    r"(?:in|for|on) (?:this|our) (?:repo|repository|project|codebase|team)",
)
# The verbs that say how work is done, and not which work.
_MANNER = Pattern(
    r"(?:only )?(?:use|keep(?! \w+ing\b)|write|name|put|stick|answer|reply|respond|indent|format|follow|be|treat"
    r"|wrap|log|import|store|pin|prefix|spell|squash|mock|place)\b"
    # "Import fails" and "store page is blank" open with a noun.
    r"(?! (?:in and|out|up|fails|looks|seems|works|careful|right|back)\b)"
    r"(?!(?: \w+)? (?:is|are|was|has|does)(?:n't)?\b)"
)
_CONTRAST = any_of(r"instead|rather than|not|only|never|everywhere")
_PROHIBITION = Pattern(
    r"(?:don't|dont|do not|(?:try )?not(?: to)?(?= (?:use|add|put|write|commit|push|edit|touch|change)\b)) "
    r"(?!worry|bother|know|think|see|understand|care|get\b|do\b|(?:change|fix) the)"
)
# "Migrations go in db/" and "every handler must log" speak of a whole kind of thing.
_OF_A_KIND = Pattern(
    r"(?!the |it |i |my |there |that |you )(?:[\w`-]+ ){1,5}(?:should|must|shouldn't|mustn't)\b"
    r"|the (?:[\w`-]+ ){1,3}(?:should|must) (?:stay|remain|only)\b|there (?:should|must) be no "
    r"|(?:all|every|each|any) .{1,60} (?:needs?|have|has to|gets?)\b"
    r"|(?!yes |lets |pls |thanks )(?:[\w-]+ ){0,2}[\w-]+s "
    r"(?:go|belong|live|stay|need|have to|(?:start|end) with|follow) "
    r"|[\w-]+ belongs in |no [\w -]{3,40} (?:in|on|without) "
)
# A rule with no verb: "no default exports", "tabs, not spaces", "commit messages in english".
_TERSE = Pattern(
    r"(?!.*\b(?:error|change|result|problem|issue|worrie|thank|warning|failure|matche|idea|log)s)"
    rf"(?:no (?:[\w-]+ ){{0,2}}{_PLURAL}|{_PLURAL}, not [\w`-]+|(?:[\w-]+ ){{0,2}}{_PLURAL} in [\w-]+)[.!]*$"
)
_POINTS_AT_THE_TASK = any_of(r"this(?! (?:repo|repository|project|codebase|team))|these|those|(?:that|it)(?=\W*$)")
_ONE_THING = any_of(r"the|an?|it|that|my|me|us|them|here|again|now|(?:option|line|step|number) \w+")
_IN_OTHER_LANGUAGES = any_of(
    r"immer|nie|niemals|ab jetzt|in zukunft|siempre|nunca|a partir de ahora|sempre|toujours|jamais|désormais",
    r"всегда|никогда|запомни|merk dir|recuerda",
    # Each of these says "do not use".
    r"^(?:(?:verwende|benutze|nutze) kein\w*|no (?:uses|utilices)|não (?:use|utilize))",
    r"^(?:n'utilisez? pas|не используй\w*)",
)
_UNSPACED = Pattern(
    r"以后|今后|不要|总是|始终|必须|一律|禁止|每次|请用|今後|必ず|常に|ないで|語で(?:書|答|回答)|항상|절대|앞으로"
)


def is_instruction(remark: Remark) -> bool:
    """Tells whether a person's sentence says how things are to be done from here on."""
    text, signals = remark
    lowered = lasting.own_words(text)
    if lasting.length(text) < 2 or lasting.is_question_or_cut(text) or _FOR_ONCE.occurs_in(lowered):
        return False
    if _ABSOLUTE.opens(_without_frame(lowered)):
        return True
    # The reason for a rule may be a guess or a story: "don't use mocks, they might hide bugs".
    rule = lowered.partition(", ")[0] if _PROHIBITION.opens(lowered) else lowered
    if lasting.is_open(rule) or lasting.is_of_the_moment(re.sub(r"\bagain\b", "", rule)):
        return False
    if Signal.REQUEST in signals or Signal.STANDING in signals:
        return True
    if _IN_OTHER_LANGUAGES.opens(lowered):
        return True
    if not lasting.is_english(text):
        return _IN_OTHER_LANGUAGES.occurs_in(lowered) or _UNSPACED.occurs_in(lowered)
    if _stands(rule, Signal.CORRECTION in signals):
        return True
    # What comes before a prohibition is often its reason: "we moved to vitest, so don't write jest tests".
    last = _CLAUSE_BREAK.regex.split(lowered)[-1]
    return last != lowered and last.startswith(("no ", "don't ", "do not ")) and _stands(last, is_correction=False)


def _without_frame(lowered: str) -> str:
    frame = _FRAME.regex.match(lowered)
    return lowered[frame.end() :] if frame else lowered


def _stands(lowered: str, is_correction: bool) -> bool:
    """Judges one English clause, in lower case."""
    if _HABIT.occurs_in(lowered):
        return True
    clause = _without_frame(lowered)
    form = mood(clause)
    is_manner = _MANNER.opens(clause) and form != Mood.PAST
    if form == Mood.ORDER or is_manner or clause != lowered or _PROHIBITION.opens(clause):
        if _EVERY_TIME.occurs_in(clause) and not re.search(r"\bthis\W*$", clause):
            return True
        if re.match(r"(?!fix|check|run|find|list|update|remove|delete)\w+ (?:every|any) ", clause):
            return True
    if _POINTS_AT_THE_TASK.occurs_in(clause):
        return False
    if _TERSE.opens(clause) and form != Mood.PAST and not _ONE_THING.occurs_in(clause):
        return True
    if len(clause.split()) < 3:
        return is_manner and clause.startswith("be ")
    if _PREFERENCE.occurs_in(clause) or _OF_A_KIND.opens(clause) or _PROHIBITION.opens(clause):
        return True
    if is_correction and form == Mood.PRESENT and not re.match(r"(?:it|that|there|you)\b", clause):
        return (not clause.startswith("the ") or ", not " in clause) and not lasting.is_passing(clause)
    if form == Mood.ORDER and re.match(rf"\w+ {_PLURAL} .*(?:instead of|rather than|, not) ", clause):
        return True
    # "Let's use Python" settles the task in hand.
    if not is_manner or lowered.startswith("let's") or re.match(r"\w+ an? ", clause):
        return False
    if is_correction or _CONTRAST.occurs_in(clause):
        return True
    is_of_a_kind = re.match(rf"\w+ (?:your |all |(?!the )[a-z]+ )?{_PLURAL} (?!for |of )\w", clause) is not None
    return is_of_a_kind or not (clause.startswith("write ") or _ONE_THING.occurs_in(clause))
