"""Decide what kind of text this is. It refuses only on positive evidence: what it cannot place is a fact."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from engram.gates.patterns import Pattern, words
from engram.gates.secrets import find_secrets


class TextClass(StrEnum):
    PROCEDURE = "procedure"
    TEAM_POLICY = "team_policy"
    STABLE_FACT = "stable_fact"
    NON_MEMORY = "non_memory"
    FORBIDDEN = "forbidden"


# The type of memory that each class becomes. The other classes are not memory.
MEMORY_TYPES: dict[str, str] = {
    TextClass.PROCEDURE: "skill",
    TextClass.TEAM_POLICY: "rule",
    TextClass.STABLE_FACT: "knowledge",
}

# Verbs that open an instruction. Those that open a sentence just as often as nouns are left out.
IMPERATIVES = words(
    """
    add allow annotate append apply ask assign assume attach avoid batch begin bump call capitalise capitalize catch
    check choose cite clean clear close collect combine commit compare configure confirm connect consult convert copy
    create declare decode define delete deploy derive describe disable discuss do document drain drop edit embed
    enable encode encrypt enforce ensure escalate escape exclude explain export extend extract favor favour fetch fill
    find fix flush focus follow format generate get give go handle hide ignore implement import include indent
    initialise initialize inject inspect install invalidate isolate keep label leave let limit link lint load lock log
    look maintain make mark measure mention merge migrate minimise minimize mock move name normalise normalize notify
    obtain omit open optimise optimize organise organize page pass pick pin place prefer prefix prepend preserve
    propagate protect provide publish pull push put quote raise read rebase rebuild record redact refer regenerate
    register reject rely remove rename replace reply require reset resolve respect respond restart restore restrict
    retry return reuse revert review rewrite roll rotate run sanitise sanitize save scale select send separate set
    sign skip sort specify spell split squash start stick stop store submit summarise summarize suppress switch tag
    take tell test throw translate treat trigger trim turn unpin update upgrade upload use validate verify wait watch
    wrap write
    """
)
_AUXILIARIES = words("is are was were has have had can will of")

_SPEAKER = Pattern(
    r"(?m)^[ \t>*#\[]{0,8}(?:(user|human)|assistant|ai|claude|codex|gemini|chatgpt)[\]*]{0,3}:"
    r"|\"(?:role|type)\": ?\"(?:(user)|assistant)\""
)
_SESSION_DUMP = Pattern(
    r"\A\W{0,4}(?:(?:raw|full) (?:session|chat|conversation)(?: dump| log| transcript)?"
    r"|(?:session|chat|conversation) (?:dump|transcript))(?: ?[:\n]|\Z| (?:from|follows|below)\b)",
    "session|chat|conversation",
)

_LABELLED = (
    (
        "temporary-note",
        Pattern(
            r"\W{0,6}(?:(?:todo|to-do|fixme|wip|te?mp|temporary|scratch(?:pad)?|draft|note to self)"
            r"(?: notes?)?(?:\(\w+\))?\*{0,2}(?: ?[:\]]| [-–—] )|(?:temporary|temp|scratch) (?:\w+ )?note\b"
            r"|remind me\b)|- \[[ x]\] "
        ),
    ),
    (
        "task-status",
        Pattern(r"\W{0,6}(?:(?:task |current )?status(?: update)?|progress|in progress|done|blocked)\*{0,2}:"),
    ),
    (
        "runtime-event",
        Pattern(
            r"\[?\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d|\[?\d\d:\d\d:\d\d\S{0,8} +\[?(?:info|warn|error|debug)"
            r"|traceback \(most recent|\[(?:info|warn|warning|error|debug|fatal)\] |failed \S{1,200}::"
            r"|[= ]{0,80}\d+ (?:tests? )?(?:passed|failed)\b|runtime event\b ?:"
        ),
    ),
)
_JOB = (
    r"(?:build|deploy(?:ment)?|job|pipeline|ci|run|tests?|suite|migration|backup|server|service|worker"
    r"|pod|process|task)"
)
_PASSING = (
    (
        "temporary-note",
        Pattern(
            r"\bjust (?:this once|for (?:now|today))\b|\bfor (?:this (?:session|chat)|today) only\b"
            r"|\bonly for (?:this (?:session|chat)|today)\b"
            r"|\A(?:remember|need) to\b.{0,100}\b(?:tomorrow|tonight|later today)\b",
            "just |only|tomorrow|tonight|today",
        ),
    ),
    (
        "task-status",
        Pattern(
            r"\A(?:(?:today|yesterday),? )?(?:"
            r"(?:i'm |i am |we're |we are )?(?:still |currently |now )?"
            r"(?:waiting (?:for|on)|working on|looking into)\b"
            r"(?!.{0,100}\b(?:is|are|takes|needs|requires|means)\b)"
            r"|(?:i'm|i am|we're|we are) (?:still|currently|now) (?:debugg|fix|investigat|runn|test)ing\b"
            r"|(?:i'm|i am) (?:debugg|fix|investigat)ing\b|currently (?:debugg|fix|investigat)ing\b"
            r"|(?:(?:i|we)(?:'ve| have)? (?:just )?|just )"
            r"(?:pushed|merged|fixed|finished|deployed|completed|restarted)\b"
            r"|(?:i'll|i will)\b.{0,100}\b(?:tomorrow|later|tonight|next)\b"
            r"|(?:the )?(?:task|ticket|pr|pull request|issue|story)(?: \S{0,12}\d)? (?:is |was )?"
            r"(?:now |still )?"
            r"(?:done|completed?|finished|in progress|blocked|merged|in review)"
            r"(?: ?[.,;!]|\Z| (?:now|today|and|on)\b))"
            r"|\b(?:is|are) (?:\w+ing|down|red|broken) (?:right now|at the moment|now\W?\Z)"
            r"|\bis \d+% (?:done|complete)\b"
        ),
    ),
    (
        "runtime-event",
        Pattern(
            rf"\A(?:(?:the|all|\d+) )?(?:[\w'-]+ ){{0,2}}{_JOB}(?: #?\d+)? (?:just |has |have |was )?"
            r"(?:failed|passed|succeeded|finished|completed|crashed|restarted|started|timed out|exited)"
            r"(?: ?[.,!]|\Z| (?:at \d|in \d|after \d|with (?:exit|code|status|error)|on port|again|today"
            r"|yesterday"
            r"|just now|this morning|last night|successfully|\d+ \w+ ago))",
            "ed",
        ),
    ),
)
_STANDING = Pattern(
    r"\b(?:always|never|must|should|shall|whenever|every|each|unless|means?|usually)\b"
    r"|\A(?:if|when|do not|don't)\b"
)

_STEPS = Pattern(r"(?s)(?:\A|\s)(?:1[.)]|step 1\b:?) .{1,2000}?\s(?:2[.)]|step 2\b:?) ", "1")
_HOW_TO = Pattern(
    r"\A(?:how to|steps (?:to|for)|(?:procedure|runbook|workflow|checklist) ?(?::|for\b|to\b))"
    r"|\Ato \w+ [^,:\n]{0,100}[,:]|\Ato \w+[,:]|\bfirst\b.{1,200}\bthen\b"
)
_OBLIGATION = Pattern(
    r"\b(?:always|never|must|mustn't|should|shouldn't|shall|prefer|avoid|ha(?:ve|s) to|needs? to|may not"
    r"|not allowed|forbidden|prohibited|mandatory|required|(?:we|team) (?:decided|agreed)|policy"
    r"|convention)\b"
    r"|(?:\A|[,:;.] )(?:do not|don't)\b|\Arule:"
    r"|必须|必須|禁止|不要|不得|务必|一律|必ず|ないこと|ないでください|반드시|금지"
    r"|\b(?:siempre|nunca|sempre|toujours|jamais|immer|niemals|всегда|никогда)\b"
)
# The kind of a text shows in its opening.
_OPENING = 4000


@dataclass(frozen=True)
class Classification:
    name: TextClass
    rule: str

    @property
    def is_memory(self) -> bool:
        return self.name in MEMORY_TYPES

    @property
    def memory_type(self) -> str:
        """Returns `skill`, `rule` or `knowledge`, or nothing for what is not memory."""
        return MEMORY_TYPES.get(self.name, "")


def classify(text: str) -> Classification:
    if secrets := find_secrets(text):
        return Classification(TextClass.FORBIDDEN, f"secret:{secrets[0].rule}")
    lowered = text.lstrip()[:_OPENING].rstrip().lower().replace("’", "'")
    if _is_session_dump(lowered):
        return Classification(TextClass.FORBIDDEN, "session-dump")
    for rule, pattern in _LABELLED:
        if pattern.opens(lowered):
            return Classification(TextClass.NON_MEMORY, rule)
    if _STEPS.occurs_in(lowered):
        return Classification(TextClass.PROCEDURE, "numbered-steps")
    for rule, pattern in _PASSING:
        if pattern.occurs_in(lowered) and not _STANDING.occurs_in(lowered):
            return Classification(TextClass.NON_MEMORY, rule)
    if _HOW_TO.occurs_in(lowered):
        return Classification(TextClass.PROCEDURE, "how-to")
    if _OBLIGATION.occurs_in(lowered):
        return Classification(TextClass.TEAM_POLICY, "obligation")
    if is_imperative(lowered):
        return (
            Classification(TextClass.PROCEDURE, "sequence")
            if " then " in lowered
            else Classification(TextClass.TEAM_POLICY, "imperative")
        )
    return Classification(TextClass.STABLE_FACT, "default")


def is_imperative(lowered: str) -> bool:
    """Tells an order, such as "Log every refusal", from a statement, such as "Log files are rotated"."""
    first, *rest = lowered.split(maxsplit=3)[:3] or [""]
    return first in IMPERATIVES and bool(rest) and _AUXILIARIES.isdisjoint(rest)


def _is_session_dump(lowered: str) -> bool:
    if _SESSION_DUMP.occurs_in(lowered):
        return True
    if "user" not in lowered and "human" not in lowered:
        return False
    is_person = {match.lastindex is not None for match in _SPEAKER.regex.finditer(lowered)}
    return is_person == {True, False}
