"""What should not be in a repository that is about to be made public. A secret is never repeated."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from engram import limits
from engram.errors import EngramError, Refused
from engram.formats.layout import POLICY_PATH, RECEIPTS, SCAN_ALLOW_LIST
from engram.formats.receipt import parse_receipt
from engram.gates.secrets import find_emails, find_home_paths, redact
from engram.git.location import Store, shown_path
from engram.git.repository import Git, Objects, read_objects
from engram.git.tree import DiskTree
from engram.health.results import Exposure, ExposureKind, Identity, Scan
from engram.recall.view import Stores
from engram.text import content_hash, read_text

# The lines on which a policy or a receipt names who signs, and a commit names more people.
_NAMING = {
    "approver": re.compile(r"[\s-]*(?:approvers: \[)?\{?(?:name|key|approver|proposer): [^#]*"),
    "commit": re.compile(r"(?i)[a-z-]+-by: .*"),
}
_NOT_PUBLIC = re.compile(rb"(?im)^visibility: *[\"']?(?:team|private)")


def scan(stores: Stores, *, history: bool = True, allow: Sequence[str] = (), strict: bool = False) -> Scan:
    """Looks for secrets, e-mail addresses and home paths in what git would publish of the store."""
    store = stores.existing()[0]
    if isinstance(allow, str):
        allow = [allow]
    scanner = _Scanner(store, [*allow, *_read_allow_list(store)])
    present, team_memories, commits = {}, 0, None
    for file in working_files(store):
        scanner.file(file)
        present[file.path] = content_hash(file.data or b"")
        if file.path.startswith("memory/") and _NOT_PUBLIC.search(file.data or b""):
            team_memories += 1
    files = len(present)
    if history:
        past, commits = CommitHistory(store), 0
        for file in past.files():
            if file.data is None or present.get(file.path) != content_hash(file.data):
                scanner.file(file)
                files += 1
        for commit in past.commits():
            scanner.commit(commit)
            commits += 1
        if past.is_shallow:
            scanner.findings.append(Exposure("unscanned", "shallow-clone", shown_path(store.worktree or store.path)))
    identities = scanner.identities()
    known = {identity.email for identity in identities}
    # The commit that adds or removes an approver names them in its message.
    findings = [f for f in dict.fromkeys(scanner.findings) if f.path or (f.email or "").casefold() not in known]
    ok = not findings and not (strict and any(not identity.allowed for identity in identities))
    return Scan(ok, findings, identities, files, commits, team_memories, shown_path(store.file(SCAN_ALLOW_LIST)))


def holds_personal_data(store: Store, text: str) -> bool:
    """Says whether a text has a home path, or an address that the store's allow-list does not cover."""
    allowed = _read_allow_list(store)
    return bool(find_home_paths(text)) or any(not _is_allowed(email, allowed) for _, email in find_emails(text))


def _is_allowed(email: str, allowed: Sequence[str]) -> bool:
    patterns = (pattern.strip().casefold() for pattern in allowed)
    return any(email.casefold() == pattern or fnmatchcase(email.casefold(), pattern) for pattern in patterns)


class _Scanner:
    def __init__(self, store: Store, allowed: list[str]) -> None:
        self.findings: list[Exposure] = []
        self._store = store
        self._allowed = allowed
        self._roles: dict[str, set[str]] = defaultdict(set)
        self._names: dict[str, set[str]] = defaultdict(set)

    def file(self, file: File) -> None:
        name, secrets = redact(file.path)
        place = Exposure("unscanned", "", shown_path(self._store.file(name)), commit=file.commit)
        self.findings += [replace(place, kind="secret", rule=secret.rule) for secret in secrets]
        if file.data is None:
            self.findings.append(replace(place, kind="unscanned", rule="unreadable-or-too-large"))
            return
        signs = file.path == POLICY_PATH or file.path.startswith(f"{RECEIPTS}/")
        for line, text in _passages(file.path, file.data):
            self._text(text, replace(place, line=line), "approver" if signs else None)

    def commit(self, commit: Commit) -> None:
        for name, email in commit.identities:
            address = redact(email)[0].casefold()
            self._roles[address].add("commit")
            self._names[address].add(redact(name)[0])
        self._text(commit.message, Exposure("unscanned", "", None, commit=commit.id), "commit")

    def identities(self) -> list[Identity]:
        return [
            Identity(email, sorted(self._names[email]), sorted(roles), _is_allowed(email, self._allowed))
            for email, roles in sorted(self._roles.items())
        ]

    def _text(self, text: str, place: Exposure, role: str | None) -> None:
        def found(kind: ExposureKind, rule: str, line: int, email: str | None = None) -> None:
            self.findings.append(replace(place, kind=kind, rule=rule, line=place.line or line, email=email))

        # First, because the password in `user:password@host.com` would pass for an address.
        text, secrets = redact(text, keep_lines=True)
        for secret in secrets:
            found("secret", secret.rule, secret.line)
        for home_path in find_home_paths(text):
            found("home-path", home_path.rule, home_path.line)
        lines = text.split("\n") if role else []
        for line, email in find_emails(text):
            naming = _NAMING[role].match(lines[line - 1]) if role else None
            if role and naming and email in naming[0]:
                self._roles[email.casefold()].add(role)
            elif not _is_allowed(email, self._allowed):
                found("email", "email", line, email)


def _passages(path: str, data: bytes) -> Iterator[tuple[int | None, str]]:
    """Yields a file's text in parts. JSON is the text that it stands for, at the line where its record starts."""
    if path.startswith(f"{RECEIPTS}/"):
        with suppress(Refused):
            data = parse_receipt(data).line
    # Without its NULs, UTF-16 gives up its ASCII too.
    text = data.replace(b"\0", b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if path.endswith(".json"):
        yield _decoded(text, 1)
    elif path.endswith(".jsonl") or path.startswith(f"{RECEIPTS}/"):
        for number, line in enumerate(text.split("\n"), 1):
            yield number, _decoded(line, number)[1]
    else:
        yield None, text


def _decoded(text: str, line: int) -> tuple[int | None, str]:
    try:
        # As pairs, so that a repeated key hides nothing.
        return line, "\n".join(_strings(json.loads(text, object_pairs_hook=list)))
    except (ValueError, RecursionError):
        return None, text


def _strings(value: object, label: str = "") -> Iterator[str]:
    if isinstance(value, tuple):
        yield from _strings(value[1], f"{value[0]}: ")
    elif isinstance(value, list) and value:
        for item in value:
            yield from _strings(item, label)
    else:
        yield f"{label}{value}"


def _read_allow_list(store: Store) -> list[str]:
    path = store.file(SCAN_ALLOW_LIST)
    lines = read_text(path, limits.POLICY_BYTES).splitlines() if os.path.exists(path) else []
    patterns = [line.partition("#")[0].strip() for line in lines]
    return [pattern for pattern in patterns if pattern]


# What a reader of the repository would get: the store's files, now and in every reachable commit.

# History is read in pages, so that memory does not grow with its size.
_PAGE_COMMITS = 500
# A push sends the real objects, whatever `git replace` shows in their place.
_REAL_OBJECTS = {"GIT_NO_REPLACE_OBJECTS": "1"}
_ABSENT_OR_SUBMODULE = ("000000", "160000")


class File(NamedTuple):
    # Relative to the store.
    path: str
    # None if it cannot be read, or is past the limit.
    data: bytes | None
    # The commit that brought it. None for the working tree.
    commit: str | None = None


class Commit(NamedTuple):
    id: str
    identities: set[tuple[str, str]]
    message: str


def working_files(store: Store) -> Iterator[File]:
    """Yields all that git tracks or would add."""
    if store.worktree:
        paths = {path.removeprefix(store.prefix) for path in Git.of(store).files(store.prefix or ".", untracked=True)}
    else:
        walked = (os.path.join(folder, name) for folder, _, names in os.walk(store.path) for name in names)
        paths = {os.path.relpath(path, store.path).replace(os.sep, "/") for path in walked}
    tree = DiskTree(store.path)
    for path in sorted(paths):
        if os.path.islink(store.file(path)):
            yield File(path, os.fsencode(os.readlink(store.file(path))))
        elif os.path.isfile(store.file(path)):
            data = tree.read(path)
            yield File(path, data if data is not None and len(data) <= limits.BATCH_FILE_BYTES else None)


class CommitHistory:
    def __init__(self, store: Store) -> None:
        self._git = Git.of(store)
        self._prefix = store.prefix
        self._paths = [f":(literal){store.prefix}"] if store.prefix else []

    @property
    def is_shallow(self) -> bool:
        return self._git.run("rev-parse", "--is-shallow-repository") == "true"

    def commits(self) -> Iterator[Commit]:
        """Yields every commit, since a repository is made public as a whole."""
        for page in self._pages():
            layout = "--format=%H%x00%an%x00%ae%x00%cn%x00%ce%x00%B"
            log = self._ask(
                page, "log", "--stdin", "--no-walk", "--no-show-signature", "--encoding=UTF-8", "-z", layout
            )
            fields = iter(log.decode(errors="replace").split("\0")[:-1])
            for name, author, author_email, committer, email, message in zip(*[fields] * 6, strict=True):
                yield Commit(name, {(author, author_email), (committer, email)}, message)

    def files(self) -> Iterator[File]:
        """Yields each version of each of the store's files once, oldest first."""
        # Otherwise each file would be reported as one that cannot be read.
        self._git.check_version()
        seen: set[tuple[str, str]] = set()
        with read_objects(self._git, _REAL_OBJECTS) as objects:
            for page in self._pages():
                for blob, file in self._changes(page):
                    if (blob, file.path) not in seen:
                        seen.add((blob, file.path))
                        yield file._replace(data=_content(objects, blob))

    def _pages(self) -> Iterator[list[str]]:
        commits = self._ask([], "rev-list", "--all", "--topo-order", "--reverse").decode().split()
        for start in range(0, len(commits), _PAGE_COMMITS):
            yield commits[start : start + _PAGE_COMMITS]

    def _changes(self, commits: list[str]) -> Iterator[tuple[str, File]]:
        # With -c a merge lists what none of its parents had.
        options = ("--stdin", "-r", "-c", "--raw", "--root", "--no-renames", "-z")
        fields = map(os.fsdecode, self._ask(commits, "diff-tree", *options, "--", *self._paths).split(b"\0"))
        commit = ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            # Modes and then objects, each for the parents and then the result.
            columns, path = field.split(), next(fields)
            if columns[field.count(":")] not in _ABSENT_OR_SUBMODULE:
                yield columns[-2], File(path.removeprefix(self._prefix), None, commit)

    def _ask(self, lines: list[str], *arguments: str) -> bytes:
        question = "".join(f"{line}\n" for line in lines).encode()
        result = self._git.attempt(*arguments, data=question, environment=_REAL_OBJECTS)
        if result.returncode:
            raise EngramError(f"`git {arguments[0]}` cannot read the history in {self._git.folder}. Run `git fsck`.")
        return result.stdout


def _content(objects: Objects, blob: str) -> bytes | None:
    """Returns None for a file that is past the limit, or that this clone lacks."""
    try:
        return objects.blob(blob) if objects.size(blob) <= limits.BATCH_FILE_BYTES else None
    except EngramError:
        return None
