"""What the words of a sentence say about its life: will it still be true, and useful, next month?

Only English is read for its grammar. Other languages have their commonest words for time and for duty.
"""

from __future__ import annotations

import re
from functools import lru_cache

from engram.gates.patterns import Pattern, words
from engram.language.classify import classify
from engram.language.grammar import Mood, mood


def any_of(*alternatives: str) -> Pattern:
    """Makes a pattern that finds any of the alternatives as whole words."""
    return Pattern(rf"(?<![\w'-])(?:{'|'.join(alternatives)})(?![\w'/-]|\.e\.)")


_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MOMENT = any_of(
    r"(?:today|tomorrow|yesterday)(?:'s)?|tonight|(?:right|just|for) now|at the moment|so far|asap|\w+ ago|yet",
    r"(?:this|next|last) (?:morning|afternoon|evening|night|week(?:end)?|month|sprint|quarter|year|meeting)",
    r"this (?:time|once|one|session|chat|pr|ticket|task|branch|bug|run|case|change|fix|commit|feature)",
    rf"(?:until|this|next|last|since|due) {_DAY}|eod|eta|tbd|wip|todo|in progress",
    r"(?:is|are) still|still (?:needs?|fails?|no)|^still",
    r"(?<!\band )(?<!\bor )(?:soon|again|now|later)(?=[.!]?$)",
    r"heute|gestern|morgen|hoy|ayer|mañana|pendiente|hoje|ontem|amanhã|aujourd'hui|demain|сегодня|вчера|завтра",
)
_UNSPACED_MOMENT = Pattern(
    r"今天|明天|昨天|刚才|正在|已经|已完成|暂时|这次|本次|下周|本周|待办|帮我|一下|[了吗呢吧][。！]?$"
    r"|今日|明日|昨日|来週|今週|今回|予定|保留|要確認|未[定測実]|(?:した|完了|済み?|ですか|ますか|中)[。！]?$"
    r"|오늘|내일|어제|예정|완료|[었았했]"
)
_PAST_IN_OTHER_LANGUAGES = any_of(
    r"wurden?|war(?:en)?|hatten?|habe|fue(?:ron)?|hizo|hicimos|\w{3,}(?:ó|aron|ieron)|foi|foram|fiz|fizemos",
    r"j'ai|nous avons|(?:a|ont) été|étai(?:t|ent)|был[аио]?|\w{3,}(?:или|ил)",
)
_DOUBT = any_of(
    r"maybe|perhaps|probably|possibly|(?<!that )(?<!which )might|not sure|unsure|unclear|no idea|hopefully|seems?",
    r"looks like|i (?:think|guess|suspect|wonder|hope|feel|don't know)|(?:we|you) could|what if|^consider(?:ing)?",
)
_CHATTER = any_of(
    r"thanks?|thank you|sorry|hello|let me|let's|never ?mind|(?:don't|no) worr\w+|(?:looks?|sounds?) (?:good|great)",
    r"(?:can|could|would|will) you|here(?:'s| is| are)|(?:th(?:is|ese)|whole) (?:notes?|doc|document|file|page)",
    r"(?:see|steps|section|shown|described|listed) (?:above|below)|(?:above|below)(?=[.,;]|$)|as follows|the following",
)
_PERSONAL = any_of(r"i|i'm|i've|i'll|i'd|me|my|we'll|we're|we've|he|she|he's|she's")
_PROGRESS = any_of(
    r"(?:is|are|\w+'s|\w+'re) (?:\w+ly |all |now |almost |already |not )*"
    r"(?:done|ready|fine|ok|green|red|fixed|resolved|merged|deployed|finished|complete|up|down|back|open|closed"
    r"|blocked|broken|pending|great|good|bad|working|running|passing|failing)(?=[.,!;]|$| (?:and|but|for)\b)",
    r"(?:tests?|checks?|build|suite|ci|everything) (?:now |all |are )*(?:pass(?:es|ed|ing)?|works|green)"
    r"(?=[.,!]|$| \()",
    r"\d+ ?/ ?\d+ (?:\w+ )?(?:tests?|pass\w*)|\d+ (?:\w+ )?tests? (?:pass|fail)\w*|successfully|now \w+s|\w+ now",
    r"^the (?:pr|pull request|fix|bug|patch|diff|ticket|plan|goal) (?!is to\b)(?:is|has|\w+s)",
)
_PRAISE = any_of(
    r"(?:works?|performs?|scales?|handles?|supports?) (?:\S+ ){0,4}(?:well|reliably|effectively|efficiently|perfectly)"
)
_STORY = any_of(r"^(?:we )?\w{2,}[^e\W]ed|was|were|had|did|went|took|got|ran|spent|broke")
_UNDER_WAY = any_of(r"(?:is|are) (?:now |also |already )?(?!\w*thing|string|missing|warning|staging|billing)\w{2,}ing")
_PLAN = any_of(r"will|going to|plan(?:s|ned)? (?:to|for)|^(?:(?:we|i) )?(?:still |also )?needs? to|^future")
_DECISION = any_of(r"chose|chosen|decided|agreed|rejected|adopted|opted|settled on|standardi[sz]ed")
# "Logs kept in S3" leaves out its verb, and tells no story.
_STATE_OF_THINGS = Pattern(
    r"(?!.*\b(?:was|were|we|i|had)\b).*?\b(?:stored|kept|allowed|used|defined|located|generated|required|managed"
    r"|formatted|written|built|published|based|disabled|enabled|limited|hosted|served|configured|handled) "
    r"(?:in|on|at|by|with|via|from|as|to|for|under|except|only)\b"
)
_MARKED = Pattern(r"\[[ xX~-]\]|~~|\[?\d{4}-\d\d-\d\d|\[?\d\d?:\d\d\b")
_STATUS_MARKS = "✅✓✔☑⏳🚧🔄🎉"
_NOT_PROSE = Pattern(r"[$>{}<+@#|]|!?\[[^\]]*\]\([^)]*\)\W*$|at \S+ ?\(|file \"|\S*(?:error|exception):|read file\b")
_DUTY = any_of(
    r"must|mustn't|never|always|ha(?:ve|s) to|not allowed|forbidden|may not|do not|don't|avoid|prefer",
    r"immer|nie|niemals|muss|müssen|darf|dürfen|siempre|nunca|debe|deben|sempre|deve|devem|toujours|jamais|doit",
    r"doivent|всегда|никогда|нельзя|долж(?:ен|на|но|ны)",
)
_UNSPACED_DUTY = Pattern(r"必须|必須|禁止|不要|不得|不能|务必|一律|一定要|应该|必ず|べき|ないこと|반드시|금지|항상")
_LIMIT = any_of(
    r"only|requires?|cannot|can't|(?:does|do) ?n[o']t|by default|at (?:most|least)|whenever|unless|otherwise",
    r"because|due to|instead of|rather than|source of truth|limited to|fails? (?:if|when|with)",
)
_GENERAL = any_of(r"every|each|any|all|when(?:ever)?|if|unless|before|after|once|new|only|instead of|rather than|not")
# The verbs of a to-do list.
_ERRAND = Pattern(
    r"(?:check|ask|fix|look|review|find|update|upgrade|bump|add|remove|delete|rename|move|merge|close|clean|tell"
    r"|send|confirm|verify|get|create|revert|migrate|implement|replace|switch|finish|investigate|refactor) "
)
_NAMES_SOMETHING = Pattern(r"`|\d|\w[/_.]\w|[a-z][A-Z]|\b[A-Z]{2}|(?<=[a-z] )[A-Z][a-z]")
_UNSPACED = Pattern(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")
_ENGLISH = words("the a an is are to of in for and with on we it that not be by from or use")
_OTHER_LANGUAGES = words(
    """
    der die das und ist nicht mit für von auf ein eine wird werden bei im zu nie immer vor el la los las del en con
    para por que una se es y de le les des du est sont et dans pour une avec pas os não em com um uma são il di che
    """
)
_LONGEST_SENTENCE = 1000


# Each sentence is asked about many times in a row.
@lru_cache(maxsize=32)
def own_words(text: str) -> str:
    """Lowers a text and empties its code and quotations, whose words are not the writer's."""
    return re.sub(r'`[^`]{1,300}`|"[^"]{1,100}"', "`x`", text.lower().replace("’", "'").replace("**", ""))


@lru_cache(maxsize=32)
def is_english(text: str) -> bool:
    lowered = own_words(text)
    found = re.findall(r"[^\W\d_]+", lowered)
    english = sum(word in _ENGLISH for word in found)
    other = sum(word in _OTHER_LANGUAGES or not word.isascii() for word in found)
    return english >= other


def length(text: str) -> int:
    """Counts words. In a script without spaces, two characters count as one."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.regex.findall(text)) // 2)


def is_question_or_cut(text: str) -> bool:
    """Tells whether a sentence is a question, has had something taken out, or is too long to be one sentence."""
    if len(text) > _LONGEST_SENTENCE or "[REDACTED" in text or "[REMOVED" in text:
        return True
    return text.rstrip("\"')*!").endswith(("?", "？"))


@lru_cache(maxsize=32)
def is_open(text: str) -> bool:
    """Tells whether a sentence is a question, a guess, or has a hole in it, so that no part can be trusted."""
    return is_question_or_cut(text) or _DOUBT.occurs_in(own_words(text))


def is_of_the_moment(text: str) -> bool:
    lowered = own_words(text)
    return _MOMENT.occurs_in(lowered) or (not text.isascii() and _UNSPACED_MOMENT.occurs_in(lowered))


def is_marked_as_status(text: str) -> bool:
    """Tells whether a text has a tick, or opens with a check box, a date or a time."""
    return _MARKED.opens(text.lstrip("*")) or any(mark in text for mark in _STATUS_MARKS)


@lru_cache(maxsize=32)
def is_passing(text: str) -> bool:
    """Tells whether a sentence is a story, a plan, a report of progress, small talk or a program's output."""
    lowered = own_words(text)
    if is_open(text) or is_of_the_moment(text) or _NOT_PROSE.opens(lowered) or not classify(text).is_memory:
        return True
    if not is_english(text):
        return _PAST_IN_OTHER_LANGUAGES.occurs_in(lowered) and not states_duty(text)
    form = mood(re.split(r" [-–—] ", re.sub(r"\([^()]*\)", "", lowered))[0])
    label, _, rest = lowered.partition(": ")
    if 1 < len(label.split()) <= 5 and mood(rest) == Mood.PRESENT:
        form = Mood.PRESENT
    if form == Mood.PAST and _STATE_OF_THINGS.opens(lowered):
        form = Mood.PRESENT
    # "Restart it if the queue is down" names a condition, not today's state.
    main_clause = re.split(r"\b(?:if|when|whenever|unless|until|while|before|after|because|that|so)\b", lowered)[0]
    if _CHATTER.occurs_in(main_clause):
        return True
    if _DECISION.occurs_in(main_clause):
        return False
    if states_duty(main_clause):
        return form == Mood.PAST and _PERSONAL.occurs_in(main_clause)
    if form == Mood.PAST or _PERSONAL.occurs_in(main_clause):
        return True
    if form == Mood.ORDER:
        return False
    is_under_way = form == Mood.FRAGMENT and re.match(r"[a-z]{3,}ing [^:]*$", lowered) is not None
    is_under_way = is_under_way or _UNDER_WAY.occurs_in(main_clause)
    is_planned = _PLAN.occurs_in(main_clause) and not _GENERAL.occurs_in(lowered)
    return is_under_way or is_planned or _PROGRESS.occurs_in(main_clause) or _PRAISE.occurs_in(main_clause)


def is_plainly_passing(text: str) -> bool:
    """Tells what `is_passing` does, but only from words that leave no doubt, and with no guess at the grammar."""
    lowered = own_words(text)
    if is_question_or_cut(text) or is_of_the_moment(text) or is_marked_as_status(text) or _NOT_PROSE.opens(lowered):
        return True
    if _STORY.occurs_in(lowered) or _PERSONAL.occurs_in(lowered) or _PROGRESS.occurs_in(lowered):
        return True
    return _DOUBT.opens(lowered) or _CHATTER.opens(lowered) or is_errand(text) or not classify(text).is_memory


def is_errand(text: str) -> bool:
    """Tells an order for once, as in "add an index", from one for every time, as in "add indexes concurrently"."""
    lowered = own_words(text)
    if not _ERRAND.opens(lowered) or _GENERAL.occurs_in(lowered) or states_duty(text):
        return False
    return mood(lowered) != Mood.PRESENT and not re.match(r"\w+ (?:[a-z]+ )?[a-z]+[^su\W]s \w", lowered)


def is_general(text: str) -> bool:
    """Tells whether a sentence speaks of every case, or says in which cases it holds."""
    return _GENERAL.occurs_in(own_words(text))


@lru_cache(maxsize=32)
def states_duty(text: str) -> bool:
    lowered = own_words(text)
    return _DUTY.occurs_in(lowered) or (not text.isascii() and _UNSPACED_DUTY.occurs_in(lowered))


def states_limit(text: str) -> bool:
    """Tells whether a sentence gives a condition, a cause or a default of something that it names."""
    return _LIMIT.occurs_in(own_words(text)) and names_something(text)


def names_something(text: str) -> bool:
    return _NAMES_SOMETHING.occurs_in(text)
