"""Whether a file under memory/ is the one that was approved (docs/format.md, "Judge each file").

1. Its hash must be that of the memory's current version.
2. Its `id`, `source` and folder must agree with its name and its receipt.
3. Each trace that it cites must be there, unaltered.
4. An approved memory with no file is a problem, unless a removal that counts excuses it.

Example: an approved rule is edited by hand. Its hash is that of no version, so it is `modified` and is not served.

It relies on `verifier.trace_history` for the current version, and on its caller to hash and parse the same bytes. Each
function returns its finding, and raises nothing. The index records these findings, and `verify` reports them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from engram.formats.layout import ARCHIVE_FOLDER, TYPE_FOLDERS
from engram.formats.memory import home_folder, id_of_path
from engram.formats.trace import is_trace_id
from engram.trust.authority import Authority
from engram.trust.problems import OK, FileState, FileStatus
from engram.trust.serving import is_intact_trace
from engram.trust.verifier import History, allowed_today

UNREADABLE = FileState(FileStatus.INVALID, "it is a symlink, or not a readable file")
SECOND_COPY = FileState(FileStatus.INVALID, "it is a second copy of a memory")


def judge_file(path: str, sha256: str, fields: Mapping[str, Any], history: History, authority: Authority) -> FileState:
    """Applies rules 1 and 2 to a file, and returns `OK` or its first fault.

    Args:
        path: Where it is, from the top of the store.
        sha256: The hash of its bytes.
        fields: The frontmatter in those bytes.
        history: The history of the id that its name gives.
        authority: The rights in force, which give each source's folder.
    """
    current = history.current
    if current is None:
        return history.finding
    if sha256 != current.sha256:
        if any(version.sha256 == sha256 for version in history.versions):
            return FileState(FileStatus.REPLAYED, "it matches an older version, not the one approved last")
        return FileState(FileStatus.MODIFIED, "it differs from every approved version")
    if fields.get("id") != id_of_path(path):
        return FileState(FileStatus.INVALID, "its `id` is not its file name")
    if authority.policy.format > 1 and ":" in fields["id"]:
        return FileState(FileStatus.INVALID, "its `id` has a colon, as only an upstream's memory may")
    if fields.get("source") != current.source:
        return FileState(FileStatus.INVALID, f"its `source` is not {current.source}, which its receipt names")
    if fields.get("type") not in TYPE_FOLDERS:
        return FileState(FileStatus.INVALID, "its `type` is not rule, skill or knowledge")
    folder = home_folder(fields, authority.policy.folder_of(current.source))
    if not path.startswith(folder + "/"):
        what = "retired memory" if folder.endswith(ARCHIVE_FOLDER) else "memory of its type and source"
        return FileState(FileStatus.INVALID, f"{what} belongs under {folder}/")
    if not path.endswith(".md"):
        return FileState(FileStatus.INVALID, "a memory's name ends in .md")
    return OK


def judge_unparsed(cause: str, history: History) -> FileState:
    """Judges a file that cannot be parsed. Git's conflict markers often land in the frontmatter of a forked one."""
    return history.finding if history.finding.status == FileStatus.FORKED else FileState(FileStatus.INVALID, cause)


def judge_evidence(traces: Iterable[Any], hash_of: Callable[[str], str]) -> tuple[FileState, str | None]:
    """Returns the finding, and the trace at fault. `hash_of` gives a trace's hash by id, or "" if it is absent."""
    for trace in traces:
        if not is_trace_id(trace):
            return FileState(FileStatus.INVALID, "`evidence_refs` holds something that is not a trace id"), None
        sha256 = hash_of(trace)
        if not is_intact_trace(trace, sha256):
            fate = "was altered" if sha256 else "is gone"
            return FileState(FileStatus.MISSING, f"its evidence {trace} {fate}"), trace
    return OK, None


def judge_absence(history: History, authority: Authority) -> FileState | None:
    """Says what it means that an id has no file. None means that nothing is wrong."""
    rightful = [version for version in history.versions if allowed_today(version, (), authority)]
    followed = {name for version in rightful if version.receipt in history.counting for name in version.after}
    status = history.finding.status
    if not any(version.sha256 and version.receipt not in followed for version in rightful):
        return history.finding if rightful and status == FileStatus.FORKED else None
    if status in (FileStatus.FORKED, FileStatus.REVOKED, FileStatus.UNENDORSED):
        return history.finding
    return FileState(FileStatus.MISSING, "this approved memory is gone")
