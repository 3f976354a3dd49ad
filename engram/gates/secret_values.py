"""Tell a real secret from what people write in its place: a placeholder, a reference or a plain word."""

from __future__ import annotations

from engram.gates.patterns import Pattern, words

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
