"""Every path in a store, from its top and with `/`. See "Files" in docs/format.md.

Hooks use it, so it imports nothing.
"""

MEMORY = "memory"
TYPE_FOLDERS = {"rule": "rules", "skill": "skills", "knowledge": "knowledge"}
ARCHIVE_FOLDER = "archive"
ARCHIVE = f"{MEMORY}/{ARCHIVE_FOLDER}"

TRACES = "traces"
RECEIPTS = f"{TRACES}/receipts"

POLICIES = "policies"
POLICY_PATH = f"{POLICIES}/policy.yaml"
SCAN_ALLOW_LIST = f"{POLICIES}/scan-allow.txt"

UPSTREAMS = "upstream"

# What waits. Git ignores all of it but its ignore file and the shared candidates. A checkout's `candidates/`,
# `traces/`, `conflicts/` and `edits/` are moved to an `inbox/` in git's directory. That one also has `moves/`, with
# guidance files as they were before `take-control --move`.
INBOX = "inbox"
SHARED_CANDIDATES = f"{INBOX}/shared"
LOCAL_CANDIDATES = f"{INBOX}/candidates"
CONFLICTS = f"{INBOX}/conflicts"
KEPT_EDITS = f"{INBOX}/edits"
# It is outside memory/, so that a fragment left by a crash harms nothing.
SCRATCH = f"{INBOX}/.tmp"

# The folders whose files the verifier accounts for.
VERIFIED_FOLDERS = (MEMORY, TRACES, POLICIES)


def trace_path(identifier: str) -> str:
    return f"{TRACES}/{identifier[3:5]}/{identifier}.jsonl"


def inbox_trace_path(identifier: str) -> str:
    return f"{INBOX}/traces/{identifier}.jsonl"


def receipt_path(name: str) -> str:
    return f"{RECEIPTS}/{name[:2]}/{name}"


def is_under(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")
