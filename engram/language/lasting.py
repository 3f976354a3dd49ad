"""Decide whether a sentence is worth proposing: will it still be true, and useful, next month?

The classifier refuses only what it can prove is not memory. This asks for evidence the other way.
"""

from __future__ import annotations

import re

from engram.gates.patterns import Pattern
from engram.language.classify import classify
from engram.language.grammar import mood
from engram.language.sentences import Statement
from engram.language.status_reports import reports_progress


def _any_of(*alternatives: str) -> Pattern:
    return Pattern(rf"(?<![\w'-])(?:{'|'.join(alternatives)})(?![\w'/-]|\.e\.)")


_DAY = (
    r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august"
    r"|september|october|november|december)"
)
_MOMENT = _any_of(
    r"today(?:'s)?|tomorrow(?:'s)?|yesterday(?:'s)?|tonight|right now|just now|for now|at the moment"
    r"|currently|so far|asap",
    r"(?:this|next|last) (?:morning|afternoon|evening|night|week(?:end)?|month|sprint|quarter|year|meeting)",
    r"(?<!by the )(?:this|next|last) sync",
    r"this (?:time|once|one|session|chat|pr|ticket|task|branch|bug|incident|run|case|change|fix|commit)",
    rf"(?:by|until|till|this|next|last|before|since|due) (?:{_DAY}|eod|eow|lunch|then)",
    r"in (?:about |around |~)?(?:a|an|a few|\d+|two|five|ten|twenty) "
    r"(?:min(?:ute)?s?|hours?|bit|sec|moment)(?=[.!,]|$)",
    r"\w+ ago|yet|eta|tbd|wip|todo|at some point|some ?day|for the time being|in the meantime|in a hurry"
    r"|in progress|on my (?:machine|laptop|end|list)",
    r"(?:is|are) still|still (?:needs?|fails?|no|not|open|\w+ing)|as (?:discussed|promised)"
    r"|(?:soon|again|now)(?=[.!]?$)",
    # Not "version 8 or later", nor "a minute later".
    r"(?<!\band )(?<!\bor )(?<!second )(?<!minute )(?<!seconds )(?<!minutes )later(?=[.!]?$)",
)
_RELATIVE_TIME = _any_of(
    r"last time|than (?:before|usual|expected)|(?:the )?(?:next|upcoming) (?:release|version|deploy|call)",
    r"first thing|in the (?:morning|afternoon)|overnight|in total|(?:is|are) (?:at|around) \d+ ?%"
    r"|takes? (?:forever|ages)",
)
# Verbs of a to-do list. They make a rule only with a word such as "before" or "every".
_ERRAND = Pattern(
    r"(?:check|ask|fix|look|review|find|update|upgrade|bump|add|remove|delete|rename|move|merge|close"
    r"|clean|tell"
    r"|send|reply|confirm|verify|get|create|revert|migrate|implement|replace|switch|rebase|watch|wait"
    r"|go|take) "
)
_ONE_DAY = _any_of(rf"on {_DAY}")
# An errand for one day stays one, whatever condition it has.
_APPOINTMENT = Pattern(rf"\b(?:on {_DAY}|in the morning) (?:if|and)\b")
_DOUBT = _any_of(
    r"maybe|perhaps|probably|possibly|might|not sure|unsure|unclear|no idea|hopefully|seems?"
    r"|looks? (?:like|as if)",
    r"i (?:think|guess|suspect|wonder|hope|bet|believe|feel)|wondering|my (?:guess|theory|hunch)|could be"
    r"|would be",
    r"(?:we|you) could|what if|thinks?|suspects|suggest(?:s|ed)|propos(?:es|ed)|wants? to|would like|consider(?:ing)?",
)
_CHATTER = _any_of(
    r"thanks?|thank you|sorry|lol|haha|cheers|hello|good (?:morning|luck|night|catch|point|question)"
    r"|kudos|congrats",
    r"let me|let's (?:see|try|look|start|go|do|move|talk|discuss|wrap)|never ?mind"
    r"|(?:don't|not to) (?:worry|bother|know)|no worries",
    r"(?:looks?|sounds?) (?:good|great|fine|right)|feel free|(?:ping|tell|show|give|text|call) me|see you"
    r"|see (?:above|below)",
    r"makes? sense|you're right|you are right|that's (?:all|it)|coffee|lunch|pizza|my bad"
    r"|(?:can|could|would|will) you",
    r"(?:this|these) (?:notes?|doc|document|page|write-up|report)|here(?:'s| is| are)|as follows"
    r"|the following",
)
_STATE = _any_of(
    r"(?:is|are|be|\w+'s|\w+'re) "
    r"(?:all |now |finally |really |pretty |very |so |quite |a bit |slightly |mostly |almost |nearly |already |not )*"
    r"(?:(?:done|ready|fine|ok|okay|green|red|fixed|resolved|merged|deployed|finished|complete|up|down"
    r"|out|back|off|over|open|closed|blocked)"
    r"(?=[.,!;]|$| (?:and|but|now|again|for review|to normal|sick)\b)"
    r"|broken|dead|great|good|bad|nice|weird|odd|strange|annoying|happy|quiet|calm|stable|healthy|wrong|a mess"
    r"|a pain|fun|tired|sick"
    r"|on (?:leave|holiday|vacation|pto|track|hold|it)|away|pending|underway|unchanged|welcome|attached"
    r"|half\w*|in review|next)",
    r"(?:is|are|am|\w+'s|\w+'re|isn't|aren't) (?:now |also |already |not )?"
    r"(?!\w*thing|string|missing|during|warning|staging|billing|logging)\w{2,}ing",
    r"(?:tests?|checks?|build|suite|ci|everything|all|it|that|lint) (?:now |all )?"
    r"(?:pass(?:es)?|works?|fails?)(?=[.,!]|$| now| locally)",
    r"(?:doesn't|does not|don't|isn't) work(?=[.,!]|$)"
    r"|should (?:work|fix|do it|help|be (?:enough|good|quick|easy))",
)
_PERSONAL = _any_of(r"i|i'm|i've|i'll|i'd|me|my|we'll|we're|we've|he|she|he's|she's|(?<!is )some(?:one|body)")
_PREFERENCE = _any_of(
    r"i (?:(?:really|generally|usually|strongly|much) )?"
    r"(?:prefer|always|never|like|hate|dislike|use|don't (?:like|want))",
    r"i(?:'d| would) rather|i want (?:you to (?:always|never)|all|every)",
    r"^(?:ask|show|tell|warn|check with|run it by) me\b.{0,60}\bbefore (?:you|\w+ing|any|every)",
    r"(?:always|never) (?:\w+ )me|my (?:name|time ?zone|editor|shell|preferred \w+) is",
)
_PLAN = _any_of(
    r"will|going to|plans? to|(?:we|i|you) (?:still |also )?need to|(?:we|someone) should"
    r"|needs? (?:a |an |more |further )?(?:review|look|work|investigation|thought|owner)"
)
_GENERAL = _any_of(
    r"always|never|every|each|any|whenever|when|if|unless|otherwise|before|after|only|by default"
    r"|instead of|rather than",
    r"in this (?:repo|repository|project|codebase|team)|everywhere|all new|for (?:all|new)",
)
_STANDING_ORDER = _any_of(
    r"always|never|whenever|every time|each time|prefer|avoid|by default|everywhere|anywhere|ever"
    r"|for (?:all|every|any|new)|all new",
    r"in this (?:repo|repository|project|codebase|team)"
    r"|(?:before|after|when) (?:you |every |each |any |\w+ing\b)\w*|stop \w+ing|without asking",
)
_HABIT = Pattern(r"(?:use|don't use|do not use|don't (?:add|put|write)|keep|write|name|put|stick)\b")
_OBLIGED = _any_of(r"must|mustn't|never|always|should|shouldn't|ha(?:ve|s) to|not allowed|forbidden|may not")
_CONSTRAINT = _any_of(
    r"must|never|always|only|requires?|lives?|expires?|limit(?:ed|s)?|capped|defaults?|at (?:most|least)"
    r"|generated|cannot|minimum|maximum|each|every|belongs?"
)
_SPECIFIC = Pattern(r"`|\d|\w[/_.]\w|[a-z][A-Z]|\b[A-Z]{2}|(?<=[a-z] )[A-Z][a-z]")
_COMPLAINT = _any_of(
    r"bug|error|issue|problem|crash(?:es)?|fails?|broken|shows|throws|these|there(?:'s| is| are)",
    r"this(?! (?:repo|repository|project|codebase|team)\b)|(?<!s )here",
)
_NOT_PROSE = Pattern(
    r"[$>{}\[<+@#|]|at \S+ ?\(|file \"|\S*(?:error|exception):|(?:error|warn|info|debug|fatal)\b ?[:\[]"
    r"|\d{4}-\d\d-\d\d"
    r"|(?:attendees?|present|absent|date|time|author|owner|from|to|cc|subject|agenda|severity|duration"
    r"|impact|action(?: item)?s?|ai"
    r"|next(?: steps?| up)?|(?:open )?question|q|idea|hypothesis|theory|update|blockers?|goal|plan|task|eta|tried"
    r"|(?:mon|tues|wednes|thurs|fri)day|today|tomorrow|yesterday|nit|title|priority|reported by|result|mood)(?: \d+)?:"
    r"|(?:who|what|why|how|where|which|should we|can we|do we|does|did|is|are|anyone|any idea)\b"
)
_BARE_STATE = Pattern(r"(?:(?:the|our) (?:\w+ ){1,3}(?:is|are)|(?:\w+ ){1,2}is) (?!(?:\w+ed|built|kept|run) \w+ \w)")
_ASSIGNMENT = Pattern(r"[A-Z][a-z]+(?: and [A-Z][a-z]+)? to (?!the\b|an?\b)[a-z]+ ")
_NOUN_RULE = Pattern(r"no (?:more )?[^,.]{3,60} (?:in|on|after|before|without|during|outside) ")
_LABELLED_VALUE = Pattern(r"[^:=]{3,40}(?::| =) .{0,40}(?:`|https?://|port \d|\w[/_]\w)")

_CJK = Pattern(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")
_CJK_PASSING = Pattern(
    r"今天|明天|昨天|上午|下午|刚才|正在|还在|已经|暂时|这次|下周|本周|可能|也许|谢谢|待办|帮我|一下|我(?!们)|[了吗呢吧][。！]?$"
    r"|今日|明日|昨日|今朝|午前|午後|来週|今週|今回|予定|かも|思い|ありがとう|お疲れ|待ち|(?:た|ですか|ますか|中です|中)[。！]?$|오늘|내일|어제|[었았했]"
)
_CJK_FACT = Pattern(
    r"是|使用|位于|保存|存储|存放|放在|默认|最多|限制|上限|支持|需要|依赖|每|只|统一|[はが].*(?:です|ます|る|ない)|こと[。]?$|ください|니다|[한된이]다"
)
_LONGEST_SENTENCE = 1000


def is_too_long(sentence: str) -> bool:
    return len(sentence) > _LONGEST_SENTENCE


def is_passing(text: str) -> bool:
    """Tied to the moment at which it was written."""
    return _MOMENT.occurs_in(_words_of(text)) or (not text.isascii() and _CJK_PASSING.occurs_in(text))


def is_open(text: str) -> bool:
    """A question, a guess, or text with a hole in it. No part of such a sentence can be trusted."""
    if "[REDACTED" in text or "[REMOVED" in text or text.rstrip("\"')*!").endswith(("?", "？")):
        return True
    # In "use it for data that might be missing", the doubt is not the writer's.
    return _DOUBT.occurs_in(re.sub(r"\b(?:that|which|who) (?:might|could be|would be)\b", "", _words_of(text)))


def is_slight(text: str) -> bool:
    """It says only that one thing is so, with no name, amount or rule in it: "the chart is in the deck"."""
    lowered = _words_of(text)
    if not text.isascii() or _SPECIFIC.occurs_in(text) or _CONSTRAINT.occurs_in(lowered) or _GENERAL.occurs_in(lowered):
        return False
    return _BARE_STATE.opens(lowered) or (lowered.startswith("the ") and len(lowered.split()) <= 5)


def is_prose(text: str) -> bool:
    return not _NOT_PROSE.opens(text.lower())


def lasting_type(statement: Statement, role: str, *, under_lasting_heading: bool = False) -> str:
    """The memory type that the statement deserves, or an empty string."""
    text, signals = statement
    lowered = _words_of(text)
    # An English sentence may name something in another script.
    if not text.isascii() and len(_CJK.regex.findall(lowered)) > len(re.findall("[a-z]+ ", lowered)):
        is_lasting = len(text) >= 8 and not _CJK_PASSING.occurs_in(text) and (role != "assistant" or bool(signals))
        found = classify(text).memory_type if is_lasting else ""
        return found if found != "knowledge" or signals or _CJK_FACT.occurs_in(text) else ""
    if (
        len(lowered.split()) < (2 if signals - {"correction"} else 3)
        or not is_prose(text)
        # In a standing rule, "by Monday" comes round every week.
        or _MOMENT.occurs_in(re.sub(rf"\b(?:by|before) {_DAY}", "", lowered) if "standing" in signals else lowered)
    ):
        return ""
    form = mood(lowered)
    if "request" not in signals or role == "assistant":
        is_announced = under_lasting_heading or not signals.isdisjoint(("standing", "insight"))
        if not _says_something_lasting(text, lowered, form, is_announced, "standing" in signals):
            return ""
        if not _suits_speaker(statement, lowered, form, role):
            return ""
    found = classify(text).memory_type
    return "rule" if found == "knowledge" and (form == "order" or "standing" in signals) else found


def _words_of(text: str) -> str:
    """Lower case, with code and quotations emptied: their words are not the writer's."""
    return re.sub(r'`[^`]{1,300}`|"[^"]{1,100}"', "`x`", text.lower().replace("’", "'"))


def _says_something_lasting(text: str, lowered: str, form: str, is_announced: bool, is_decided: bool) -> bool:
    if form == "past" or _ASSIGNMENT.opens(text):
        return False
    if _PREFERENCE.occurs_in(lowered):
        return True
    is_general = _GENERAL.occurs_in(lowered)
    # "Restart it if the queue is down" names a condition, not today's state.
    main_clause = re.split(r"\b(?:if|when|whenever|unless|until|while|before|after|because|that|so)\b", lowered)[0]
    if _CHATTER.occurs_in(main_clause) or _PERSONAL.occurs_in(main_clause):
        return False
    if (form != "order" and _STATE.occurs_in(main_clause)) or (
        (_PLAN.occurs_in(main_clause) or _ONE_DAY.occurs_in(lowered)) and not (is_general or is_decided)
    ):
        return False
    if not is_announced and (reports_progress(lowered) or (_ERRAND.opens(lowered) and _APPOINTMENT.occurs_in(lowered))):
        return False
    is_errand = form == "order" and _ERRAND.opens(lowered) and " not " not in lowered
    # "Create indexes concurrently" is about all of them, unlike "create an index".
    is_errand = is_errand and not re.match(r"\w+ [a-z]+[^su\W]s (?:\w+ly|only|with|through|by|as)\b", lowered)
    if (is_errand or _RELATIVE_TIME.occurs_in(lowered)) and not (is_general or is_announced):
        return False
    if form == "fragment":
        is_telegraphic = _NOUN_RULE.opens(lowered) and is_general
        return is_announced or is_telegraphic or _LABELLED_VALUE.opens(text) or _STANDING_ORDER.opens(lowered)
    return len(lowered.split()) >= 4 or is_announced or is_general or form == "order" or _SPECIFIC.occurs_in(text)


def _suits_speaker(statement: Statement, lowered: str, form: str, role: str) -> bool:
    """In a chat, most orders are today's task, and most of what an assistant says describes its work."""
    text, signals = statement
    if role == "assistant":
        is_finding = "insight" in signals or (_CONSTRAINT.occurs_in(lowered) and _SPECIFIC.occurs_in(text))
        return is_finding and not re.search(r"\b(?:now|i|i'll|this|these|your)\b", lowered)
    if not role or not signals.isdisjoint(("standing", "insight")) or _PREFERENCE.occurs_in(lowered):
        return True
    if form == "order":
        is_contrast = "correction" in signals or bool(re.search(r", not |, use |instead of|rather than", lowered))
        is_conditional = lowered.startswith(("when ", "if you ", "to ", "for "))
        return _STANDING_ORDER.occurs_in(lowered) or is_conditional or (is_contrast and _HABIT.opens(lowered))
    if _STANDING_ORDER.occurs_in(lowered) or lowered.startswith(("we ", "our ", "all ", "every ")):
        return True
    if re.match(r"(?:\w+ )?\w+s (?:go|belong|live|stay|use|get|come from) ", lowered):
        return True
    if _COMPLAINT.occurs_in(lowered) or (lowered.startswith("the ") and " should " in lowered):
        return False
    return bool(signals) or _OBLIGED.occurs_in(lowered) or _CONSTRAINT.occurs_in(lowered) or _SPECIFIC.occurs_in(text)
