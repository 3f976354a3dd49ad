"""Reports of progress. They are in the present tense, like lasting facts, but about the work in hand."""

from __future__ import annotations

from engram.gates.patterns import Pattern

# "The patch" is the one being worked on. "The patch version" is not, so what follows the noun matters.
_WORK = (
    r"(?:pr|mr|pull request|fix|hotfix|bug|patch|diff|changes?|refactor(?:ing)?|rewrite|upgrade|clean-?up|draft"
    r"|ticket|issue|task|spike|prototype|experiment|attempt|approach|option|workaround|repro|regression|failures?"
    r"|plan|goal|idea|problem|cause|culprit|question|answer|findings|numbers|stack trace|traceback|screenshots?"
    r"|slides|thread|meeting|demo|workshop|interview|launch|deadline|trial|rest|details|progress)"
)
_WHICH = r"(?:(?:new|old|first|second|third|last|next|other|main|real|only|same|remaining|latest|whole) )?"
_VERB_OR_END = r"(?= (?:is|are|has|have|can|only|just|also|still|\w+(?<![su])s)\b|[.,;!]|$)"
_MONTH = r"(?:january|february|march|april|june|july|august|september|october|november|december)"
_AMOUNT = r"(?:\d+|one|two|three|four|five|six|half|most|some|a few|several|none)"

_PROGRESS = Pattern(
    "|".join(
        (
            rf"^(?:the|our|one|another|both) {_WHICH}{_WORK}(?:e?s)?{_VERB_OR_END}(?! is (?:\d+ (?:sec|m)|that))",
            rf"(?:^(?:deploy|ship|push|test|open|finish|write up)|\b(?:after|since|for)) the {_WHICH}{_WORK}"
            r"(?=[.,;!]|$| (?:on|against|to)\b)",
            r"^(?:details|progress|next up|(?:the )?(?:first|next) step|(?:the )?(?:first|next) thing) (?:is|are)\b",
            # One numbered thing of many.
            r"^(?:line|attempt|build|ticket|issue|pr) #?\d+ |^run \d+ \w+ed\b|\bon line \d|\bcommit [0-9a-f]{7,}\b",
            r"\b(?:epoch|step|batch|shard|page) \d+ of \d+\b",
            # A tally.
            rf"^(?:only |about )?{_AMOUNT} (?:of (?:the|them|our)|more|other)\b",
            r"\b(?:is|are|have|has) (?:\w+ ){1,4}(?:left|to go)\b|^the remaining\b|\bunresolved\b",
            r"^there(?:'s| is| are) (?:a few|some|several|still|also|a (?:\w+ )?(?:conflict|bug|problem|issue|typo))",
            r"^we (?:have|need) (?:more|some|a (?:few|couple|workaround|fix|plan|problem))\b",
            # A comparison with how things were.
            r"\b(?:is|are) (?:\w+ )?(?:up|down) (?:by|from|to \d+ from)\b|\bthan (?:it|they|we) (?:used|was|were|did)",
            r"\b(?:much|a lot|a bit|slightly|way|noticeably) (?:\w+er|more|less)(?=[.,;!]|$| to read)",
            r"\bworks? better\W*$",
            r"\bnow (?:reports?|shows?|says?) |\b(?:is|are) (?:off by \d|missing (?:its|their|an?|the) )",
            r"\b(?:is|are) (?:better|worse)(?=[.,;!]|$)|\bneeds another (?:round|look|pass|try)\b|\ba bit of a\b",
            # An impression.
            r"\b(?:looks?|feels?|sounds?) (?!(?:up|for|at|in|into)\b)\w+(?=[.,;!]|$| (?:about|to me|now|so far))",
            r"\b(?:is|are) (?:(?:about|almost|nearly|mostly|partly|half) )+(?:\w+ed|done|there|full|complete|ready)\b",
            r"\b(?:is|are) (?:stuck|unknown|outdated|out of date|live|below|flat|mixed|planned|booked|somewhere"
            r"|missing|untested|unclear|terrible|awful|behind schedule|late|overdue|hard to (?:tell|say)"
            r"|at \d+ ?percent)(?=[.,;!]|$| (?:in|on|for|from) [a-z])",
            r"^(?:nothing|nobody|no one) (?:else|knows|stands|has)\b|\b(?:shows?|prints?|says?) nothing\W*$",
            r"\bcan go\W*$|^hold off\b|\blooks? (?:off|wrong|odd|weird)\b",
            # An appointment.
            rf"\b(?:is|are|joins? us|arrives?|ships?) (?:on |in |for )?(?:\d\d?\w{{0,2}} )?{_MONTH}\b",
            r"\b(?:over|after|before|this) the weekend\b|\b(?:scheduled|booked|set|due) (?:for|on) the \d",
            r"\b(?:starts|begins|arrives|is due) (?:mon|tues|wednes|thurs|fri)day\b|\bneeds \w+ing\W*$",
            r"\b(?:up|down) from \d|\bworth (?:a (?:try|look|shot)|trying)\b|\b(?:comes?|is|are) next\W*$",
            r"\baround (?:noon|midnight)\b|\bwhen you (?:have|get) (?:time|a (?:chance|moment|minute))",
        )
    )
)
_STANDING = Pattern(
    r"\b(?:always|never|every|each|must|ha(?:ve|s) to|whenever|when|if|unless|by default|usually)\b"
    r"|\b(?:fix|workaround|answer) is to\b"
)


def reports_progress(lowered: str) -> bool:
    return _PROGRESS.occurs_in(lowered) and not _STANDING.occurs_in(lowered)
