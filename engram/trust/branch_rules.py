"""What the branch `engram-memory` may hold. It is checked out inside git's own folder, so the list is short.

1. Regular files under memory/, traces/, policies/, upstream/ and inbox/shared/, and inbox/.gitignore.
2. At the top, a .gitattributes with none but Engram's own lines.
3. No other file whose name git acts on, such as a second .gitattributes, which could run a filter or hide a diff.

See "A store on its own branch" in docs/format.md.
"""

ATTRIBUTES_PATH = ".gitattributes"
ATTRIBUTES = (
    "memory/** text eol=lf",
    "policies/policy.yaml text eol=lf",
    "traces/** text eol=lf",
    "inbox/shared/** text eol=lf",
    "traces/receipts/** linguist-generated=true",
)
_FOLDERS = ("memory/", "traces/", "policies/", "upstream/", "inbox/shared/")


def may_be_on_branch(path: str, is_regular_file: bool) -> bool:
    """Tells whether the branch may hold this path. The content of .gitattributes is judged apart."""
    if not is_regular_file:
        return False
    if path in (ATTRIBUTES_PATH, "inbox/.gitignore"):
        return True
    # Windows takes a backslash for a slash.
    *folders, name = path.replace("\\", "/").lower().split("/")
    if any(folder.startswith(".git") for folder in folders) or (name.startswith(".git") and name != ".gitkeep"):
        return False
    return path.startswith(_FOLDERS)


def are_own_attributes(text: str) -> bool:
    return all(line in ATTRIBUTES or not line for line in text.splitlines())
