"""Find and redact secrets, and find personal data. Nothing in the text can switch the scanner off.

Every pattern starts at a fixed word, and either consumes what it scans or scans a bounded stretch,
so that the cost is linear. The group `value` is the secret; without one, the whole match is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from engram.gates.patterns import Finding, Pattern, line_numbers, words


class _Rule(NamedTuple):
    name: str
    pattern: Pattern
    accepts: Callable[[re.Match[str]], bool]
    # Finds where the pattern can start. Many rules share one, so that a long text is searched for it once.
    opening: Pattern | None = None


class _Span(NamedTuple):
    start: int
    end: int
    rule: str


def _token(name: str, cues: str, source: str) -> _Rule:
    return _Rule(name, Pattern(rf"(?a)(?<![A-Za-z\d])(?:{source})", cues), _is_token)


def _is_token(match: re.Match[str]) -> bool:
    return not is_masked_token(match[0])


def _is_sk_token(match: re.Match[str]) -> bool:
    """Tells a key from a slug: `sk-` also starts ordinary slugs, whose parts are short and in lower case."""
    token = match[0]
    return _is_token(match) and (not token.islower() or max(map(len, token.split("-"))) >= 16)


def _is_given(match: re.Match[str]) -> bool:
    return not is_stand_in(match["value"])


def _is_generated(match: re.Match[str]) -> bool:
    return looks_generated(match["value"])


def _is_password(match: re.Match[str]) -> bool:
    """Takes a plain word for a password only where it cannot be the start of a longer phrase."""
    value = match["value"]
    after = match.string[match.end() : match.end() + 8].lstrip(" \t")
    stands_alone = (not after or after[0] in "\r\n.;") and not match["link"].startswith(" to")
    is_set = match["quote"] or (match["link"].strip() == "=" and value.isascii())
    return could_be_password(value) and bool(
        is_set or is_unlike_a_word(value) or (stands_alone and value.isascii() and value.replace("-", "").isalnum())
    )


def _follows_as_password(match: re.Match[str]) -> bool:
    """Judges the word after "password", whose stars may only close emphasis, as in "**password manager**"."""
    value = match["value"].strip("*_:!")
    return could_be_password(value) and is_unlike_a_word(value)


def _is_possible_password(match: re.Match[str]) -> bool:
    return could_be_password(match["value"].strip())


def _is_generated_after_name(match: re.Match[str]) -> bool:
    """Judges the word after "API key" or "token", where only a long run of letters and digits is a secret."""
    value = match["value"].strip("*")
    return re.search(r"(?=[A-Za-z]{0,40}\d)[A-Za-z\d]{16}", value[:200]) is not None and looks_generated(value)


def _is_password_flag(match: re.Match[str]) -> bool:
    value = match["value"]
    after = match.string[match.end() : match.end() + 2]
    ends_argument = after in ("", " -") or after[0] in "\n`"
    return could_be_password(value) and bool(match["quote"] or ends_argument or is_unlike_a_word(value))


def _is_assigned_key(match: re.Match[str]) -> bool:
    value = match["value"]
    is_setting = match["name"] != "token" and match["link"] == "=" and " " not in value
    return looks_generated(value) or (is_setting and len(value) >= 8 and could_be_password(value))


def _is_long_key(match: re.Match[str]) -> bool:
    """Judges the value of a bare `key`, which mostly names things: hashes and slugs are in one letter case."""
    value = match["value"]
    return value not in (value.lower(), value.upper()) and looks_generated(value)


# A quoted value may hold spaces. A bare one ends before closing punctuation or a URL's next parameter.
_VALUE = r"""(?P<quote>\\?["'`“‘])?(?P<value>(?(quote)(?>(?:[^"'`”’\n\\]++|\\(?!["']))+)|(?>(?:
    [^\s"'`,;&.)}|\\\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]++ | &(?!\w{1,40}=)
    | [,.)}|](?=[\w!@\#$%^&*+=/-]) | \\(?![n"']) )+)))"""
# The value stands on a later line: in a `value` field beside the name, or indented or quoted below it.
_FIELD_BELOW = r"""\w{0,20}\\?["']?,?\s{1,80}\\?["']?value\\?["']?[ ]?(?P<link>[:=])\s{0,80}(?:[>|][+-]?\s{1,80})?"""
_SCALAR_BELOW = r"""\\?["']?[ ]?(?P<link>[:=])[ \t]{0,40}
    (?:\\?\r?\n[ \t]{0,80}(?=\\?["'])|\r?\n[ \t]{1,80}(?=\S{1,200}(?<!:)\r?(?:\n|\Z)))"""
_BLOCK_BELOW = r""":[ ]{1,40}[>|][+\d-]{0,2}[ \t\r]{0,40}\n(?P<indent>[ \t]{1,80}+)
    (?P<value>[^\n]++(?>(?:\n(?P=indent)[^\n]++)*))"""
_BELOW = (_FIELD_BELOW + _VALUE, _SCALAR_BELOW + _VALUE, _BLOCK_BELOW)
_IN_ELEMENT = r">(?P<value>[^<>\s]{1,200})</"
_IN_NEXT_CELL = r"[`*]{0,2}[ ]{1,40}\|[ ]{1,40}`?(?P<value>[^\s|`]{1,200})`?[ ]{1,40}\|"
_ASSIGN = r"""(?:\\?["'`]\]?|\*\*)?
    (?P<link>[ \t]{0,40}(?::=|=>|=(?!=)|[:：](?!:)(?:\*\*)?)[ \t]{0,40})"""
_IS = r"""(?P<link>(?:[ ](?:for|of|to|on|in)(?:[ ][\w.@`'/-]{1,40}){1,5}?)?
    (?:[ ](?:is|was|ist|es|est|lautet|é)(?:[ ](?:now|still|just|set[ ]to))?
    |[ ](?:(?:changed|reset|set)[ ])?to|(?=:))
    :?\s{1,4}(?:\*\*)?)"""
_PASSWORD = r"""(?:pass(?:word|wd|phrase|code|wort)|(?<![a-z])(?:pwd|pw|senha)|(?<=[a-z]_)pass
    |contraseña|mot[ ]de[ ]passe|пароль|密码|パスワード)"""
_PASSWORD_CUES = "pass|pw|senha|contraseña|пароль|密码|パスワード"
_KEY = r"""(?:secret(?:[_-]?key(?:[_-]?base)?)?|token|credentials?
    |(?:api|access|account|app|auth|client|encryption|license|master
    |private|signing|subscription)[_ -]?key)"""
_KEY_CUES = "secret|token|credential|key"

_PRIVATE_KEY = r"""(?x)
    -{4,5}[ ]?BEGIN[ A-Z\d]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?[ ]?-{4,5}
    (?: (?>(?:[^-]++|-(?!---))*) -{4,5}[ ]?END[ A-Z\d]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?[ ]?-{4,5}
      | (?>(?:(?>(?:[\s>]|\\n)*)(?:[A-Za-z\d+/=]{16,}+|(?:Proc-Type|DEK-Info):[ ]\S++))*) )
    | PuTTY-User-Key-File-\d:(?:(?!PuTTY-User)[\s\S]){0,20000}?Private-MAC:[ ]?[\da-f]+
"""

_BEFORE_PASSWORD = Pattern(rf"(?xi)(?={_PASSWORD})", _PASSWORD_CUES)
_BEFORE_KEY = Pattern(rf"(?xi)(?={_KEY})", _KEY_CUES)


def _after_password(rest: str, accepts: Callable[[re.Match[str]], bool]) -> _Rule:
    return _Rule("password", Pattern(f"(?xi){_PASSWORD}(?:{rest})", _PASSWORD_CUES), accepts, _BEFORE_PASSWORD)


def _after_key(rest: str, accepts: Callable[[re.Match[str]], bool]) -> _Rule:
    return _Rule("credential", Pattern(f"(?xi)(?P<name>{_KEY})(?:{rest})", _KEY_CUES), accepts, _BEFORE_KEY)


_RULES = (
    _Rule("private-key", Pattern(_PRIVATE_KEY, "private key|putty-user"), lambda match: True),
    _token("private-key", "age-secret-key-", r"AGE-SECRET-KEY-1[A-Z\d]{50,}"),
    _token("aws-access-key", "akia|asia|abia|acca", r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}(?![A-Za-z\d])"),
    _token(
        "aws-secret-key",
        "aws|secret",
        r"(?i:aws|secret)[^\n]{0,40}?[\s=:\"'`](?=[\w/+]{0,39}[A-Z][A-Z\d])(?=[\w/+]{0,39}[a-z])"
        r"(?P<value>[A-Za-z\d/+]{40})(?![\w/+=-]|\.\w)",
    ),
    _token(
        "github-token",
        "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_",
        r"gh[pousr]_[A-Za-z\d]{20,}|github_pat_\w{22,}",
    ),
    _token("gitlab-token", "glpat-|gldt-|glrt-|glptt-|glcbt-", r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}(?:\.\w+)*"),
    _token("slack-token", "xox|xapp-", r"(?:xox[abeprs]|xapp)-\d[A-Za-z\d-]{9,}"),
    _token("stripe-key", "k_live_|k_test_|whsec_", r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{16,}"),
    _Rule("anthropic-key", Pattern(r"(?a)(?<![A-Za-z\d])sk-ant-[\w-]{20,}", "sk-ant-"), _is_sk_token),
    _Rule("openai-key", Pattern(r"(?a)(?<![A-Za-z\d])sk-[\w-]{20,}", "sk-"), _is_sk_token),
    _token("google-key", "aiza|ya29.|gocspx-", r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}"),
    _token("npm-token", "npm_", r"npm_[A-Za-z\d]{30,}"),
    _token("pypi-token", "pypi-age", r"pypi-AgE[\w-]{20,}"),
    _token("huggingface-token", "hf_", r"hf_[A-Za-z\d]{30,}"),
    _token("sendgrid-key", "sg.", r"SG\.[\w-]{16,64}\.[\w-]{16,}"),
    _token("twilio-key", "sk", r"SK[\da-f]{32}\b"),
    _token(
        "azure-key",
        "accountkey=|accesskey=|sig=|q~",
        r"(?:(?:Account|SharedAccess)Key|sig)=(?P<value>[A-Za-z\d+/%]{30,}=*)|[\w~.]{3}\dQ~[\w~.-]{31,34}",
    ),
    _token("jwt", "eyj", r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    _token(
        "webhook-url",
        "hooks.slack.com|/api/webhooks/|webhook.office.com|hooks.zapier.com",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
        r"|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/(?P<value>[\w/@-]{16,})",
    ),
    _token("telegram-token", ":aa", r"(?:bot)?\d{8,10}:AA[\w-]{30,}"),
    _token(
        "vendor-token",
        "_v1_|shpat_|shpss_|dckr_pat_|hvs.|lin_api_|gsk_|glsa_|sntry|ntn_|sbp_|xai-|pplx-|atatt|dapi|pmak-",
        r"(?:do[opr]_v1_|shp(?:at|ss)_|lin_api_|gsk_|ntn_|sbp_|xai-|pplx-|dapi)[A-Za-z\d]{32,}"
        r"|(?:dckr_pat_|hvs\.|glsa_|sntry[su]_|ATATT3|PMAK-)[\w=+/-]{24,}",
    ),
    _Rule(
        "url-password",
        Pattern(r"://[^\s:/\[\]]{0,100}:(?P<value>[^\s/\"'`]{1,200})@(?=[\w\[$<{])", "://"),
        _is_given,
    ),
    _Rule(
        "authorization-header",
        Pattern(
            r"(?ai)(?:authorization[\"']?[:=] ?[\"']?(?:(?:basic|bearer|token|bot|apikey) )?|bearer "
            r"|cookie: ?[\w.-]{1,40}=)(?P<value>[\w.~+/-]{8,}+=*)",
            "authorization|bearer |cookie:",
        ),
        _is_generated,
    ),
    _after_password(rf"{_ASSIGN}{_VALUE}", _is_password),
    _after_password(rf"(?:{_IS}){_VALUE}", _is_password),
    _Rule(
        "password",
        Pattern(rf"(?xi)(?:\bpassword[ ]|密码[是为][ ]?|パスワードは[ ]?){_VALUE}", "password |密码|パスワード"),
        _follows_as_password,
    ),
    _Rule(
        "password",
        Pattern(
            rf"""(?x)(?: --(?:[a-z]{{1,20}}-)?pass(?:word|wd|phrase)?[ ] | (?i:identified[ ]by[ ])(?=['"])
            | PASSWORD[ ](?=') | \b(?:mysql\w{{0,5}}|mariadb)[ ][^\n]{{0,100}}?(?<=[ ])-p
            | \b(?:sshpass|docker[ ]login)[^\n]{{0,100}}?[ ]-p[ ]? | \bredis-cli[^\n]{{0,100}}?[ ]-a[ ]
            | \bcurl[^\n]{{0,100}}?[ ](?:-u|--user)[ ]?["']?[\w.@-]{{1,60}}: ){_VALUE}""",
            "pass|identified by|mysql|mariadb|docker login|redis-cli|curl",
        ),
        _is_password_flag,
    ),
    _after_key(rf"{_ASSIGN}{_VALUE}", _is_assigned_key),
    _after_key(rf"(?:{_IS}){_VALUE}", _is_generated),
    _after_key(rf"(?:\*\*)?[ ]{_VALUE}", _is_generated_after_name),
    _Rule(
        "credential", Pattern(rf"(?xi)[a-z\d]_(?:auth|pat){_ASSIGN}{_VALUE}", "_auth|_pat"), _is_generated_after_name
    ),
    # In lower case, `cache_key` and its like name things.
    _Rule(
        "credential",
        Pattern(rf"(?x)[A-Z\d](?<!CACHE)(?<!PUBLIC)(?<!GPG)_KEY{_ASSIGN}{_VALUE}", "_key"),
        _is_generated_after_name,
    ),
    *(_after_password(below, _is_possible_password) for below in _BELOW),
    *(_after_key(below, _is_generated) for below in _BELOW),
    _after_password(_IN_ELEMENT, _is_possible_password),
    _after_key(_IN_ELEMENT, _is_generated),
    _after_password(_IN_NEXT_CELL, _follows_as_password),
    _after_key(_IN_NEXT_CELL, _is_generated_after_name),
    _Rule("credential", Pattern(rf"(?xi)--(?:[a-z]{{1,20}}-)?{_KEY}[ ]{_VALUE}", _KEY_CUES), _is_generated),
    _Rule(
        "credential",
        Pattern(rf"""(?xi)(?:key|auth){_ASSIGN}["']?(?P<value>[a-z\d+/]{{24,}}+=*)(?![\w.-])""", "key|auth"),
        _is_long_key,
    ),
)


def _matches(rule: _Rule, text: str, openings: dict[Pattern, list[int]]) -> Iterator[re.Match[str]]:
    """Yields a rule's matches. `openings` keeps where each shared opening stands in this text."""
    if rule.opening is None:
        yield from rule.pattern.regex.finditer(text)
        return
    if rule.opening not in openings:
        openings[rule.opening] = [match.start() for match in rule.opening.regex.finditer(text)]
    end = 0
    for start in openings[rule.opening]:
        match = rule.pattern.regex.match(text, start) if start >= end else None
        if match:
            end = match.end()
            yield match


def _secret_spans(text: str) -> list[_Span]:
    """Finds the secrets in order, with overlapping spans joined under the most specific rule that starts first."""
    lowered = text.lower()
    openings: dict[Pattern, list[int]] = {}
    found = []
    for rule in _RULES:
        if not rule.pattern.is_cued_by(lowered):
            continue
        for match in _matches(rule, text, openings):
            if rule.accepts(match):
                found.append(_Span(*match.span("value" if match.groupdict().get("value") else 0), rule.name))
    spans: list[_Span] = []
    for span in sorted(found, key=lambda span: span.start):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
        elif span.end > spans[-1].end:
            spans[-1] = spans[-1]._replace(end=span.end)
    return spans


def _findings(text: str, spans: list[_Span]) -> list[Finding]:
    lines = line_numbers(text, (span.start for span in spans))
    return [Finding(span.rule, line) for span, line in zip(spans, lines, strict=True)]


def find_secrets(text: str) -> list[Finding]:
    return _findings(text, _secret_spans(text))


def redact(text: str, *, keep_lines: bool = False) -> tuple[str, list[Finding]]:
    """Replaces each secret by `[REDACTED:<rule>]`.

    With `keep_lines`, a secret of several lines leaves blank ones, so that no other line changes its number.
    """
    spans = _secret_spans(text)
    pieces, position = [], 0
    for span in spans:
        padding = "\n" * text.count("\n", span.start, span.end) if keep_lines else ""
        pieces.append(f"{text[position : span.start]}[REDACTED:{span.rule}]{padding}")
        position = span.end
    return "".join(pieces) + text[position:], _findings(text, spans)


# Tell a real secret from what people write in its place: a placeholder, a reference or a plain word.

_STAND_IN = Pattern(
    r"""(?x)
      [<{\[(] | \$[{(] | \$[A-Za-z_]+(?::\w+)?$ | \$[A-Z_][A-Z\d_]*\b | \$\d$ | %[\w(]+(?:%|\)s)?$ | \#\{
    | [*•xX.…_#-]+$ | --?[a-z-]+$ | !(?:Ref|Sub|secret|vault|env)\b | \\?&lt;
    | (?:~|\.{1,2}|[A-Za-z]:)[/\\] | /[a-z._-]+(?:/[\w.-]+)*$ | [a-z][a-z\d+]*://
    | (?:env|vault|file|secrets?|ssm|arn|ref|keyring|sha\d+): | ENC\[ | tr_[\da-f]{32}$
    | (?:[a-z_.-]+/)*[\w.-]+\.(?:json|ya?ml|toml|env|txt|pem|key|md|py|[jt]sx?)$
    """
)
_CODE = Pattern(
    r"""(?x)
      [A-Za-z_][\w.:]*+(?:\((?:$|["'])|\[(?:$|["'])|[(\[<][\w.,=]*[)\]>]*$)
    | [A-Za-z_]+(?:\??\.[A-Za-z_]+\d{0,2})+!?$
    | [A-Z]+\d{0,2}(?:_[A-Z]+\d{0,2})+$
    | (?i:(?:[a-z]+_)?(?:password|passwd|secret|token|api_?key|key)s?)$ | [a-z]+(?:Password|Secret|Token|Key)$
    """
)
_DUMMY = Pattern(
    r"(?i)x{4}|\*{3}|\.{3}|…|<[a-z_ -]+>|\$\{|\{\{|placeholder|redacted|change[_-]?(?:me|this)"
    r"|(?<![a-z\d])(?:your|example|dummy|fake|sample|replace|insert|todo)(?![a-z\d])|^your|^\D+[_-]here$"
)
_MASKED_TOKEN = Pattern(r"(?i)x{8}|(?<![a-z\d])(?:your|placeholder|redacted)[_-]|[_-]here$")
_PLAIN_NAME = Pattern(
    r"(?:[A-Za-z][a-z]*\d{0,2}|[A-Z]+\d{0,4}|\d+[a-z]{0,8})(?:[-_./ ](?:[A-Za-z]+\d{0,2}|\d{1,4}))*"
    r"(?:-[\da-f]{6})?$|[a-z]*(?:[A-Z][a-z]{2,})+(?:[A-Z][a-z]?)?\d{0,2}$"
)
_DESCRIBING_WORD = Pattern(r"[a-z-]+(?:ed|ing|ly|able|ible|ive|al|ary|ory|ous|less|ent|ic|tion)$")
_ORDINARY = words(
    """
    true false null none nil undefined yes no on off any str string text bytes int bool boolean number
    varchar pass pwd test empty blank unset set wrong right correct incorrect invalid valid weak strong long
    short same different unknown known hidden shown kept sent lost gone reset stolen random unique safe
    unsafe secure insecure private public plain plaintext default fine good bad old new stale here there
    below above elsewhere enough read written given chosen forgotten ask prompt see n/a tbd vault keychain
    keyring bcrypt scrypt argon2 argon2id pbkdf2 base64 utf-8 sha256 sha-256 sha512 md5 1password bitwarden
    lastpass keepass oauth2 await input mandatory yours mine inherit write include omit used
    """
)


def is_masked_token(value: str) -> bool:
    return _MASKED_TOKEN.regex.search(value) is not None


def is_stand_in(value: str) -> bool:
    # No placeholder is this long, and the patterns below need not be linear.
    if len(value) > 200:
        return False
    return (
        value.lower() in _ORDINARY
        or value.endswith(("-encoded", "-encrypted", "-hashed", "-signed"))
        or _STAND_IN.opens(value)
        or _CODE.opens(value)
        or _DUMMY.regex.search(value) is not None
    )


def looks_generated(value: str) -> bool:
    """Tells a key that a machine made from a name that a person chose."""
    sample = value[:200]
    return len(sample) >= 8 and sample.isascii() and not is_stand_in(sample) and not _PLAIN_NAME.opens(sample)


def could_be_password(value: str) -> bool:
    return len(value) >= 4 and not is_stand_in(value) and not _DESCRIBING_WORD.opens(value[:200].lower())


def is_unlike_a_word(value: str) -> bool:
    """Tells whether a value mixes in digits or symbols, so that it cannot be the next word of a sentence."""
    head, _, unit = value.partition("-")
    if len(value) < 6 or not value.isascii() or (head.isdigit() and unit):
        return False
    return any(character.isdigit() or character in "!@#$%^&*+=" for character in value[:200])


# Find what identifies a person in text that is about to be published.

_EMAIL = Pattern(r"(?<![\w.%+-])[\w.%+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}+(?![\w-]|:[\w~/])")
_FILE_SUFFIXES = words("png jpg jpeg gif svg webp js ts css json yaml yml service patch")
_SSH_ALGORITHMS = ("@openssh.com", "@libssh.org")
_HOME = Pattern(
    r"(?:(?<![\w.~-])(?:/mnt/[a-z]|/[a-z]|/var|/usr)?/(?:home|Users)/"
    r"|(?i:\b[a-z]:[\\/]{1,2}(?:users|documents and settings)[\\/]{1,2}))(?P<user>\w[\w.-]*)"
)
_NOBODY = words("user username you yourname your-name your_name me name example runner node shared public default")


def find_emails(text: str) -> list[tuple[int, str]]:
    """Finds each address with its line. Remotes (`git@host:path`) and names such as `logo@2x.png` are none."""
    if "@" not in text:
        return []
    matches = [match for match in _EMAIL.regex.finditer(text) if _is_address(match[0].lower())]
    lines = line_numbers(text, (match.start() for match in matches))
    return [(line, match[0]) for line, match in zip(lines, matches, strict=True)]


def _is_address(found: str) -> bool:
    return not (
        found.startswith("git@") or found.endswith(_SSH_ALGORITHMS) or found.rpartition(".")[2] in _FILE_SUFFIXES
    )


def find_home_paths(text: str) -> list[Finding]:
    starts = (match.start() for match in _HOME.regex.finditer(text) if match["user"].lower().rstrip(".") not in _NOBODY)
    return [Finding("home-path", line) for line in line_numbers(text, starts)]
