"""Find what identifies a person in text that is about to be published."""

from __future__ import annotations

from engram.gates.findings import Finding, line_numbers
from engram.gates.patterns import Pattern, words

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
