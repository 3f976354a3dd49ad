"""Whether a sentence will still be true and useful next month, and whether it is a standing instruction.

Only English is read for its grammar. Other languages have their commonest words for time and for duty.
"""

from __future__ import annotations

import re
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise

from engram.gates.patterns import Pattern, words
from engram.language.classify import IMPERATIVES, classify
from engram.language.sentences import Remark, Signal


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
_DECISION = any_of(
    r"chose|chosen|decided|agreed|rejected|adopted|opted|settled on|went with|going with|standardi[sz]ed"
)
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
# A note that has one of these, and no condition, tells how somebody once got out of trouble.
_DRASTIC = Pattern(
    r"\bforce[- ]push|\bpush\b[^`\n]{0,60} (?:--force|-f)(?![\w-])|\breset --hard|\bclean -\w*f|--no-verify"
    r"|\bfilter-(?:branch|repo)|\bdrop (?:the \w* ?)?(?:table|database)\b"
)
_WORK = Pattern(
    r"(?:successfully )?(?:fix|creat|add|updat|implement|refactor|initiali[sz]|expand|enhanc|prioriti[sz]|investigat"
    r"|debug|releas|bump|complet|finish|correct|resolv|address|proceed|paus|merg|revert|verif[yi]|clean)(?:e|ed)? "
)
_CHOICE = any_of(r"instead|rather than|over|every|whenever|only")
_SAYS_WHEN = any_of(r"if|when(?:ever)?|unless|only|every|each|no|not|instead of|rather than|is|are|will|can")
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


def is_temporary(text: str) -> bool:
    lowered = own_words(text)
    return _MOMENT.occurs_in(lowered) or (not text.isascii() and _UNSPACED_MOMENT.occurs_in(lowered))


def is_marked_as_status(text: str) -> bool:
    """Tells whether a text has a tick, or opens with a check box, a date or a time."""
    return _MARKED.opens(text.lstrip("*")) or any(mark in text for mark in _STATUS_MARKS)


@lru_cache(maxsize=32)
def is_passing(text: str) -> bool:
    """Tells whether a sentence is a story, a plan, a report of progress, small talk or a program's output."""
    lowered = own_words(text)
    if is_open(text) or is_temporary(text) or _NOT_PROSE.opens(lowered) or not classify(text).is_memory:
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
    if is_question_or_cut(text) or is_temporary(text) or is_marked_as_status(text) or _NOT_PROSE.opens(lowered):
        return True
    if _STORY.occurs_in(lowered) or _PERSONAL.occurs_in(lowered) or _PROGRESS.occurs_in(lowered):
        return True
    return _DOUBT.opens(lowered) or _CHATTER.opens(lowered) or is_one_off_task(text) or not classify(text).is_memory


def is_one_off_task(text: str) -> bool:
    """Tells an order for once, as in "add an index", from one for every time, as in "add indexes concurrently"."""
    lowered = own_words(text)
    if not _ERRAND.opens(lowered) or _GENERAL.occurs_in(lowered) or states_duty(text):
        return False
    return mood(lowered) != Mood.PRESENT and not re.match(r"\w+ (?:[a-z]+ )?[a-z]+[^su\W]s \w", lowered)


def is_piece_of_work(text: str) -> bool:
    """Tells "fix the crash" and "added tests", which a log may list as decisions, from a choice of how things are."""
    lowered = own_words(text)
    return _WORK.opens(lowered) and not (_CHOICE.occurs_in(lowered) or is_decision(text) or states_duty(text))


def is_drastic_step(text: str) -> bool:
    """Tells whether a text has somebody destroy work or skip a check, with no word on when that is right."""
    lowered = text.lower().replace("’", "'")
    if not _DRASTIC.occurs_in(lowered) or _SAYS_WHEN.occurs_in(lowered) or states_duty(text):
        return False
    # "`git reset --hard` discards your work" only says what the command does.
    return "\n" in text or mood(own_words(text)) != Mood.PRESENT


def is_decision(text: str) -> bool:
    return _DECISION.occurs_in(own_words(text))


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


def states_consequence(text: str) -> bool:
    """Tells whether a sentence says how something works, and what can or must follow from that."""
    fact, _, consequence = own_words(text).partition(", so ")
    follows = re.match(r"(?!i |we )(?:\S+ ){1,6}(?:can|cannot|must)\b", consequence)
    return bool(follows) and mood(fact) == Mood.PRESENT


def names_something(text: str) -> bool:
    return _NAMES_SOMETHING.occurs_in(text)


# Tell a person's standing instruction from the task in hand. In a chat, most orders are for once.
#
# A sentence is *marked* as lasting by words such as "remember", "from now on" or "always". An unmarked order stands if
# it says when it holds, as in "before you commit", or if it is about a kind of thing: "wrap errors with context" is
# about a kind, and "wrap the call in a try block" is about one thing.

_PLURAL = r"[\w-]+[^su'\W]s"
# Words that only soften or stress the order that follows them.
_FRAME = Pattern(
    r"(?:let's|try to|absolutely|whatever you do,|for [\w.+#-]+,|it(?:'s| is) (?:better|best) to"
    r"|feel free to|(?:make sure|ensure|be sure)(?: to| that)?(?: you)?"
    r"|it(?:'s| is) (?:\w+ )?(?:important|critical|essential|vital) (?:that|to)(?: you)?"
    r"|(?:i|we)(?:'d| would)? (?:want|like|need|expect) you to|you (?:should|must|need to|have to)(?! not)) "
)
_CLAUSE_BREAK = Pattern(r",? so |[:;] | [-–—] ")
# "Never seen this" and "always the same error" order nothing.
_NO_ORDER = r"(?! (?:mind|said|got|saw|seen|had|heard|the|\w+[^e]ed|\w+[^su\W]s)\b)"
_ABSOLUTE = Pattern(rf"(?:always|never|i never(?= want)|(?:don't|do not)(?: ever|, under any)){_NO_ORDER} ")
_FOR_ONCE = any_of(r"yet|for now|this (?:once|time)")
# The subject must be a person: "the page should always load" describes what is to be built.
_HABIT = any_of(
    rf"(?:^(?:(?:in|for) (?:this|our) \w+,? )?(?:(?:we|i) |(?:we|you) (?:should|must) )?|(?<=[,;:-] )(?:please )?)"
    rf"(?:always|never){_NO_ORDER}",
    r"from now on|going forward|as a rule|^next time",
    r"(?:our|my|the) (?:convention|rule|policy|preference|style|standard)(?: here| in (?:this|our) \w+)? is",
)
_IN_FUTURE = any_of(r"in (?:the )?future")
_PREFERENCE = any_of(
    r"(?:i|we)(?: \w+ly| also| much)? (?:prefer|hate|dislike)",
    r"(?:i|we)(?: \w+ly| also)? (?:don't|do not) (?:ever )?(?:like|want(?! to)|use|allow)",
    r"(?:i|we)(?:'d| would) (?:rather|prefer|appreciate it if) you",
    rf"(?:i|we) (?:want|like|expect|need) (?:all|every|my|our|{_PLURAL})(?! \w+ to pass)",
    rf"(?:i|we) (?:want|like) (?!the |to |an? |some |more |all |two |three )[a-z]+ {_PLURAL}",
    r"^we(?: \w+ly| also| only| don't| do not)? (?:use|keep|write|follow|put|name|run|deploy|commit|push|edit)",
    r"^(?:prefer|favou?r|avoid|refrain from|default to|(?:stop|quit) \w+ing|no more|hands off)|i(?:'ve)? told you",
    r"^no [\w -]{3,30} for me",
    r"you(?:'re| are) not (?:allowed|supposed) to|^you (?:(?:should|must) ?n[o']t|(?:can't|cannot|may not) use)",
    r"^(?:no need|you (?:don't|do not) (?:need|have)) to (?:ask|check with|confirm|explain|summari[sz]e|apologi[sz]e)",
    r"^it(?:'s| is) \S+(?: here)?, not|^leave (?:\S+ ){1,4}alone",
    r"(?:is|are) (?:forbidden|banned|not allowed|off[- ]limits|read-only)",
)
_EVERY_TIME = any_of(
    r"whenever|(?:every|each|any) time|ever|(?:for|in|with|on) (?:every|any)|all new",
    r"your (?:answers|replies|responses)",
    r"(?:before|after|when) (?:you(?! are done|'re done)|every|each|any|\w+ing(?! the))|without (?:asking|my)",
    r"unless i|^only \w+ (?:when|if)|^if you (?:add|change|edit|touch|write)",
)
# "Fix the imports in all files" is a task, so these count only in a sentence on how work is done.
_EVERYWHERE = any_of(
    r"by default|anywhere|(?:for|in|with|on) (?:all|each|everything|anything|new)",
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
    r"(?!worry|bother|know|think|see|understand|care|need|have|want|start|stop|implement|get\b|do\b|\w+ anything)"
)
# "Migrations go in db/" and "every handler must log" speak of a whole kind of thing.
_OF_A_KIND = Pattern(
    rf"(?!the |my )(?:(?:[\w`-]+ ){{0,2}}{_PLURAL}|(?:all|every|each|any|new)(?: [\w`-]+){{1,4}})"
    r" (?:should|must)(?:n't)? "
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
_POINTS_AT_THE_TASK = any_of(
    r"this(?! (?:repo|repository|project|codebase|team))|these|those|(?:that|it)(?=\W*$)",
    r"^(?:[\w']+ ){1,3}(?:it(?! if)|them)",
)
# "Don't touch the header" is about today's change, and "don't edit the lock file by hand" is not.
_ONE_OBJECT = Pattern(
    r"(?:\S+ ){1,2}(?:change|touch|modify|edit|update|add|remove|delete|rename|move|fix|run|rewrite|refactor|revert) "
    rf"the (?!(?:\S+ )?(?:{_PLURAL}|folder|directory)\b|.*(?:by hand|manually|directly))"
)
_ONE_THING = any_of(r"the|an?|it|that|my|me|us|them|here|again|now|(?:option|line|step|number) \w+")
_IN_OTHER_LANGUAGES = any_of(
    r"immer|nie|niemals|ab jetzt|in zukunft|siempre|nunca|a partir de ahora|sempre|toujours|jamais|désormais",
    r"всегда|никогда|запомни|merk dir|recuerda",
)
_DO_NOT_USE = any_of(
    r"(?:verwende|benutze|nutze) kein\w*|no (?:uses|utilices)|não (?:use|utilize)|n'utilisez? pas|не используй\w*"
)
_UNSPACED_MARK = Pattern(r"以后|今后|始终|一律|永远|今後|必ず|常に|항상|절대|앞으로")
_UNSPACED_INSTRUCTION = Pattern(r"不要|总是|必须|禁止|每次|请用|ないで|語で(?:書|答|回答)")


def is_marked_as_lasting(remark: Remark) -> bool:
    """Tells whether a person's sentence says in so many words that it is to outlast the chat."""
    text, signals = remark
    lowered = own_words(text)
    if length(text) < 2 or is_question_or_cut(text) or _FOR_ONCE.occurs_in(lowered):
        return False
    clause = _without_frame(lowered)
    if _ABSOLUTE.opens(clause):
        return True
    if _is_in_doubt(lowered):
        return False
    if Signal.REQUEST in signals:
        return not _is_reminder(text)
    if Signal.STANDING in signals:
        # "In the future we will need a cache" is a plan.
        return not _PLAN.occurs_in(lowered) or states_duty(text)
    if not is_english(text) or _IN_OTHER_LANGUAGES.opens(lowered):
        return _IN_OTHER_LANGUAGES.occurs_in(lowered) or _UNSPACED_MARK.occurs_in(lowered)
    if _IN_FUTURE.occurs_in(lowered) and mood(clause) == Mood.ORDER and not _ERRAND.opens(clause):
        return not _POINTS_AT_THE_TASK.occurs_in(clause)
    return _HABIT.occurs_in(lowered) and not _POINTS_AT_THE_TASK.occurs_in(lowered)


def _is_reminder(text: str) -> bool:
    """Tells "remember to add an index" and "remember that you have a browser", which are for today's work."""
    lowered = own_words(text)
    if is_one_off_task(text) or re.match(r"you (?:have|can|are) (?!to |not |never )", lowered):
        return True
    if is_general(text) or states_duty(text):
        return False
    is_bare_order = mood(lowered) == Mood.ORDER and length(text) < 3
    return is_bare_order or bool(re.match(r"(?:[\w']+ ){1,3}(?:it|them)\b", lowered))


def is_instruction(remark: Remark) -> bool:
    """Tells whether a person's sentence, marked or not, says how things are to be done from here on."""
    text, signals = remark
    lowered = own_words(text)
    if is_marked_as_lasting(remark):
        return True
    if length(text) < 2 or is_question_or_cut(text) or _FOR_ONCE.occurs_in(lowered) or _is_in_doubt(lowered):
        return False
    if _DO_NOT_USE.opens(lowered) or (Signal.REQUEST in signals and _MANNER.opens(lowered)):
        return True
    if not is_english(text):
        return _UNSPACED_INSTRUCTION.occurs_in(lowered)
    if _stands(_without_reason(lowered), Signal.CORRECTION in signals):
        return True
    # What comes before a prohibition is often its reason: "we moved to vitest, so don't write jest tests".
    last = _CLAUSE_BREAK.regex.split(lowered)[-1]
    return last != lowered and last.startswith(("don't ", "do not ")) and _stands(last, is_correction=False)


def _without_reason(lowered: str) -> str:
    """The reason for a rule may be a guess or a story: "don't use mocks, they might hide bugs"."""
    return lowered.partition(", ")[0] if _PROHIBITION.opens(lowered) else lowered


def _is_in_doubt(lowered: str) -> bool:
    rule = _without_reason(lowered)
    return is_open(rule) or is_temporary(re.sub(r"\bagain\b", "", rule))


def _without_frame(lowered: str) -> str:
    frame = _FRAME.regex.match(lowered)
    return lowered[frame.end() :] if frame else lowered


def _stands(lowered: str, is_correction: bool) -> bool:
    """Judges one English clause, in lower case."""
    clause = _without_frame(lowered)
    form = mood(clause)
    is_manner = _MANNER.opens(clause) and form != Mood.PAST
    is_prohibition = _PROHIBITION.opens(clause)
    # "Let's use Python" settles the task in hand, and a link points at it.
    if _POINTS_AT_THE_TASK.occurs_in(clause) or "://" in clause or (lowered.startswith("let's") and not is_prohibition):
        return False
    if (form == Mood.ORDER or is_manner or is_prohibition or clause != lowered) and _EVERY_TIME.occurs_in(clause):
        return True
    if (is_manner or is_prohibition) and _EVERYWHERE.occurs_in(clause):
        return True
    if is_prohibition:
        return len(clause.split()) >= 3 and not _ONE_OBJECT.opens(clause)
    if _TERSE.opens(clause) and form != Mood.PAST and not _ONE_THING.occurs_in(clause):
        return True
    if len(clause.split()) < 3:
        return is_manner and clause.startswith("be ")
    if _PREFERENCE.occurs_in(clause) or _OF_A_KIND.opens(clause):
        return True
    if form == Mood.ORDER and re.match(rf"\w+ {_PLURAL} .*(?:instead of|rather than|, not) ", clause):
        return True
    if not is_manner or re.match(r"\w+ an? ", clause):
        return False
    if is_correction or _CONTRAST.occurs_in(clause):
        return not re.search(r"\bthe (?:existing|other|same|old|new|first|second)\b|\bthe .* the ", clause)
    is_of_a_kind = re.match(rf"\w+ (?:your |all |(?!the )[a-z]+ )?{_PLURAL} (?!for |of )\w", clause) is not None
    return is_of_a_kind or not (clause.startswith("write ") or _ONE_THING.occurs_in(clause))


# Just enough English grammar to tell an order and a standing truth from a story.


class Mood(StrEnum):
    ORDER = "order"
    PRESENT = "present"
    PAST = "past"
    FRAGMENT = "fragment"


_AUXILIARIES = words(
    """
    is are isn't aren't has have hasn't haven't does doesn't do don't can can't cannot must mustn't should
    shouldn't may won't will
    """
)
_PAST = words(
    """
    was were wasn't weren't had hadn't did didn't couldn't got went took ran came saw made found thought
    said told gave began broke brought built bought caught chose ate fell felt forgot grew held kept knew
    left lost met paid sent sat slept spent spoke stood threw understood woke won wrote rewrote reran became
    tried blew dug hung stuck
    """
)
_PAST_OR_PARTICIPLE = words("found made built kept sent held")
_VERBS = IMPERATIVES | words(
    """
    accept branch affect appear arrive authenticate belong block break build cache cap carry cause change
    come compile consume contain cost count cover crash default deliver depend differ emit enforce exist
    exit expect expire expose fail fire happen hang hold host inherit land last leak listen live map match
    mean mount need occur override own parse point poll process produce provide reach receive refresh refuse
    reload rely render report resolve round route serve share ship sit speak stay strip support swallow sync
    talk time track truncate trust want work
    """
)
_DETERMINERS = words("the a an our your their its my his her this these those every each any all no some both")
_PREPOSITIONS = words("of in on at by for with from to into over under per via than as about through without")
_OBJECT_OPENERS = _DETERMINERS | words("it them only up out nothing everything anything code")
_ADVERBS = words("always never only just also usually often still not first then")
_SUBORDINATORS = words("if when whenever before after once unless until while for to in on during")
_JOINING = _PREPOSITIONS | _SUBORDINATORS | _ADVERBS | _DETERMINERS
_JOINING |= words("and or but so that which where since like across within between against inside outside behind near")
_NUMBERS = words("two three four five six seven eight nine ten twenty")
_PLURAL_SUBJECTS = words("we you they people i data")
_TOKEN = re.compile(r"`[^`]*`|[\w][\w'./@:+-]*(?<![.:])|,")


def mood(lowered: str) -> Mood:
    """Reads the main clause: in "when it broke, we paged" that is the part after the comma."""
    tokens = ["code" if token[0] == "`" else token for token in _TOKEN.findall(lowered)]
    if tokens and tokens[0] in _SUBORDINATORS:
        if "," in tokens and (main := _clause_mood(tokens[tokens.index(",") + 1 :])) != Mood.FRAGMENT:
            return main
        if tokens[0] in ("to", "for") and not {"run", "use", "set", "call", "pass"}.isdisjoint(tokens[2:]):
            return Mood.ORDER
    return _clause_mood(tokens)


def _clause_mood(tokens: list[str]) -> Mood:
    is_insistent = tokens[:1] in (["always"], ["never"])
    while tokens and (tokens[0] in _ADVERBS or tokens[0] == "please" or (is_insistent and tokens[0].endswith("ly"))):
        tokens = tokens[1:]
    if len(tokens) < 2:
        return Mood.FRAGMENT
    if tokens[0] in ("don't", "dont") or tokens[:2] == ["do", "not"]:
        return Mood.ORDER
    if _opens_order(tokens) or (is_insistent and tokens[0] not in _PAST and not tokens[0].endswith(("ed", "ing", "s"))):
        return Mood.ORDER
    for index, word in enumerate(tokens):
        before = tokens[index - 1] if index else ""
        if before in _DETERMINERS or before in _PREPOSITIONS:
            continue
        if index and word not in _PAST and (word in _AUXILIARIES or _is_present_verb(tokens, index)):
            return Mood.PAST if _is_perfect(tokens, index) else Mood.PRESENT
        if word == "could" and tokens[index + 1 : index + 2] == ["not"]:
            return Mood.PAST
        may_describe = _is_participle(word) or (index > 0 and word in _PAST_OR_PARTICIPLE)
        if (word in _PAST or may_describe) and not (may_describe and _describes_subject(tokens, index)):
            return Mood.PAST
    return Mood.FRAGMENT


def _opens_order(tokens: list[str]) -> bool:
    first, second = tokens[:2]
    if first.removeprefix("re-") not in IMPERATIVES:
        return False
    if second in _OBJECT_OPENERS or second == "sure":
        return True
    # "Log files are rotated" and "Deploy failed" open with a noun.
    is_subject = second in _PAST or tokens[2:3] in (["went"], ["took"], ["was"], ["were"], ["got"])
    is_subject = is_subject or not _AUXILIARIES.isdisjoint(tokens[1:3])
    return not (is_subject or (_is_participle(second) and (len(tokens) == 2 or tokens[2] in _PREPOSITIONS)))


def _is_participle(word: str) -> bool:
    return len(word) > 4 and word.endswith("ed") and not word.endswith("eed") and word.isalpha()


def _describes_subject(tokens: list[str], index: int) -> bool:
    """Tells whether a participle describes the subject, as in "files uploaded by users are scanned"."""
    rest = tokens[index + 1 : index + 7]
    if (
        not rest
        or rest[0] in _DETERMINERS | _NUMBERS
        or not {",", "and", "that", "because", "but"}.isdisjoint(rest[:3])
    ):
        return False
    if all(word in _DETERMINERS or word.endswith("ly") for word in tokens[:index]):
        verb = index + 2 + (len(rest) > 2 and rest[1] in _ADVERBS)
        return len(rest) > 1 and (not _AUXILIARIES.isdisjoint(rest[1:3]) or _is_present_verb(tokens, verb))
    has_verb = not _AUXILIARIES.isdisjoint(rest) or not {"get", "go", "need", "stay", "expire"}.isdisjoint(rest[2:4])
    return rest[0] in _PREPOSITIONS and has_verb


def _is_perfect(tokens: list[str], index: int) -> bool:
    following = next((word for word in tokens[index + 1 : index + 3] if word not in _ADVERBS), "")
    if tokens[index] in ("should", "must"):
        return following == "have" and any(map(_is_participle, tokens[index + 2 : index + 3]))
    is_have = tokens[index].startswith("ha")
    return is_have and (following in ("been", "gone", "done") or following in _PAST or _is_participle(following))


def _is_present_verb(tokens: list[str], index: int) -> bool:
    word, before = tokens[index], tokens[index - 1]
    following = tokens[index + 1] if index + 1 < len(tokens) else ""
    # "The unit tests failed", "the nightly builds are slow": the verb is still to come.
    if following in _AUXILIARIES or following in _PAST or following in ("of", "", ","):
        return False
    if word.removesuffix("s") in ("stay", "remain", "get"):
        return True
    if _is_participle(following) and (index + 2 >= len(tokens) or tokens[index + 2] in _PREPOSITIONS | {",", "again"}):
        return False
    is_marked = before in _ADVERBS or before.endswith("ly") or following in _OBJECT_OPENERS
    # "The simulation ticks at 30 Hz": after "the" and one singular noun, a verb is all that is missing.
    is_marked |= index == 2 and tokens[0] == "the" and following == "at" and _AUXILIARIES.isdisjoint(tokens)
    if word.endswith("s") and not word.endswith(("ss", "us", "is", "'s")):
        stems = {word[:-1], word[:-2], f"{word[:-3]}y"}
        is_likely = word.isalpha() and (is_marked or _is_only_verb(tokens, index))
        return not before.isdigit() and (is_likely or not _VERBS.isdisjoint(stems))
    has_plural_subject = before in _PLURAL_SUBJECTS or (before.endswith("s") and not before.endswith(("ss", "'s")))
    # "Sessions and cache share", "tests in this repo take".
    has_plural_subject |= tokens[index - 2] == "and" and 2 < index < 6 and word in _VERBS - IMPERATIVES
    has_plural_subject |= index > 3 and tokens[index - 3 : index - 1] == ["in", "this"] and tokens[index - 4][-1] == "s"
    # Any word that takes an object is a verb, unless it is one of those that join phrases.
    is_unlisted = following in _DETERMINERS and word.isalpha() and word not in _JOINING and word not in _PAST
    if word in _VERBS or (is_unlisted and not word.endswith(("ed", "ing", "ly"))):
        # In "dates in the API use UTC" the subject's head stands before the preposition.
        has_plural_head = any(
            head.endswith("s") and link in _PREPOSITIONS for head, link in pairwise(tokens[: min(index, 4)])
        )
        return has_plural_subject or before in _ADVERBS or (has_plural_head and _is_only_verb(tokens, index))
    return before == "we" and word not in _PAST | _ADVERBS and not word.endswith(("ed", "ly"))


def _is_only_verb(tokens: list[str], index: int) -> bool:
    """Takes a word after a short subject and before an object for the verb, if nothing else nearby can be."""
    rest = tokens[index + 1 : index + 6]
    if index > 5 or len(rest) < 2 or tokens[0].endswith("ing") or rest[0] in _PREPOSITIONS | {"and", "or"}:
        return False
    return not any(word in _AUXILIARIES or word in _PAST or _is_participle(word) for word in rest)
