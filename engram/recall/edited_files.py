"""Which project a tool call touches, and which of its files. The file decides, and not the chat's folder.

Every tool call comes through here, so git is asked only where its answer could change the result.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from engram import limits
from engram.errors import EngramError
from engram.formats.globs import covered, expand_braces, fixed_folders
from engram.guards.actions import ToolAction
from engram.guards.shell import TOP_OF_CHECKOUT, Command, Edit

# The folders of a store that only an approval may change. A person edits the policy, and anyone may add to the inbox.
_APPROVED = ("memory", "traces", "upstream")
# What a package manager or a tool has put there is not the project's, and is too much to look through.
_INSTALLED = (".git", "node_modules", ".venv", "venv", "__pycache__", ".tox")
_MOST_CONTENTS = 10_000
_MOST_MATCHES = 200
_MOST_PROJECTS = 5


class EditedFile:
    """A file or folder of the project that a call changes. `path` is from the project's top, with `/`."""

    def __init__(self, project: "CallInProject", path: str, absolute: str, edit: Edit) -> None:
        self.path, self.absolute, self.edit = path, absolute, edit
        self._project = project

    def covered_by(self, globs: Sequence[str]) -> str:
        """Returns a path that changes with this one and that the globs cover, or nothing."""
        if not globs:
            return ""
        exact = self._first_covered(globs, fold=False)
        if exact and not any(glob.startswith("!") for glob in globs):
            return exact
        folded = self._first_covered([glob.lower() for glob in globs], fold=True)
        return folded if bool(folded) != bool(exact) and self._project.ignores_case else exact

    def replaced(self) -> str:
        """Returns the text that the edit's new text takes the place of."""
        if self.edit.old is not None:
            return self.edit.old
        if not os.path.isfile(self.absolute):
            return ""
        with open(self.absolute, "rb") as file:
            return file.read(limits.NOTE_BYTES).decode(errors="replace")

    def is_ignored(self) -> bool:
        """Tells whether git ignores it."""
        from engram.git.repository import Git

        checkout = _checkout_of(os.path.dirname(self.absolute))
        git = Git(checkout, ("-c", "core.fsmonitor=false"))
        return bool(checkout) and git.attempt("check-ignore", "-q", "--", self.absolute).returncode == 0

    def _first_covered(self, globs: Sequence[str], fold: bool) -> str:
        def first_of(paths: list[str]) -> str:
            written = {path.lower() if fold else path: path for path in paths}
            return written.get(covered(globs, list(written)) or "", "")

        if self.edit.listed_by:
            return first_of(self._listed_by_git)
        found = first_of([self.path]) if self.path else ""
        if found or not self.edit.with_contents or os.path.isfile(self.absolute) or os.path.islink(self.absolute):
            return found
        own = self.path.lower() if fold else self.path
        starts = [start for glob in globs if not glob.startswith("!") for start in fixed_folders(glob)]
        # The guard's own words may show that its files are in this folder, whatever is on the disk now.
        excluded = [glob[1:] for glob in globs if glob.startswith("!")]
        for start in starts:
            if start and _is_within(start, own) and not covered(excluded, [start]):
                return start
        return first_of(self._contents) if any(_is_within(own, start) for start in starts) else ""

    @cached_property
    def _contents(self) -> list[str]:
        return list(islice(_walk(self.absolute, self.path), _MOST_CONTENTS))

    @cached_property
    def _listed_by_git(self) -> list[str]:
        from engram.git.repository import Git

        try:
            listed = Git(self.absolute, ("-c", "core.fsmonitor=false")).paths("ls-files", *self.edit.listed_by)
        except EngramError:
            return []
        paths: list[str] = []
        for name in listed[:_MOST_CONTENTS]:
            path = os.path.normpath(os.path.join(self.path, name)).replace(os.sep, "/")
            paths += [path, *islice(_walk(os.path.join(self.absolute, name), path), _MOST_MATCHES)]
        return [path for path in paths if not path.startswith(("../", ".agents/.engram/"))]


class CallInProject:
    """Reads the paths of a call, which start from `folder`, against one project and its linked worktrees."""

    def __init__(self, folder: str, project: str, stores: Sequence[str] = ()) -> None:
        self._folder, self._project, self._stores = folder, project, stores
        self._tops: dict[str, str] = {}
        self._both_spellings = cache(_both_spellings)

    def edited(self, edits: Sequence[Edit]) -> list[EditedFile]:
        """Returns the project's files that these edits change, apart from a store's memory and inbox."""
        files = []
        for edit in edits:
            for target in targets(edit, self._folder):
                if not self._store_folders(target) & {*_APPROVED, "inbox"}:
                    files += [EditedFile(self, path, target, edit) for path in self._from_top(target, edit)]
        return files

    def edited_memory(self, edits: Sequence[Edit], folders: Sequence[str] = _APPROVED, named_only: bool = False) -> str:
        """Returns the first path whose edit changes approved memory. Unless `named_only`, it may be a folder above."""
        for edit in edits:
            for target in targets(edit, self._folder):
                takes_all = edit.with_contents and not named_only
                if self._store_folders(target) & set(folders) or (takes_all and self._has_store(target)):
                    return edit.path
        return ""

    def holds(self, command: Command) -> bool:
        """Tells whether a command runs in the project, or in a linked worktree of it."""
        folder = _absolute(command.folder, self._folder)
        return any(_is_within(each, self._top_for(each), os.sep) for each in self._both_spellings(folder))

    def governs(self, command: Command) -> bool:
        """Tells whether the project's guards are about a command. One that goes to another repository has its own."""
        if not command.folder or self.holds(command):
            return True
        folder = os.path.realpath(_absolute(command.folder, self._folder))
        return _checkout_of(folder) in ("", _checkout_of(self._folder))

    @cached_property
    def ignores_case(self) -> bool:
        from engram.git.repository import Git

        try:
            return Git(self._project).is_on("core.ignorecase")
        except EngramError:
            return False

    def _from_top(self, target: str, edit: Edit) -> list[str]:
        paths = []
        for each in self._both_spellings(target):
            # To remove a whole worktree is no edit of its files.
            top = self._top_for(each if edit.listed_by else os.path.dirname(each))
            if self._is_in(each, top) and len(each) > len(top):
                paths.append(each[len(top) :].lstrip(os.sep).replace(os.sep, "/"))
            elif (edit.with_contents and self._is_in(top, each)) or (edit.listed_by and each == top):
                paths.append("")
        return list(dict.fromkeys(paths))

    def _top_for(self, folder: str) -> str:
        """Returns the project's top in the linked worktree that holds a folder, or else its own."""
        if folder not in self._tops:
            self._tops[folder] = self._project
            checkout, own = _checkout_of(folder), _checkout_of(self._project)
            if checkout and own and checkout != own and _are_one_clone(checkout, own):
                self._tops[folder] = checkout + self._project[len(own) :]
        return self._tops[folder]

    def _store_folders(self, target: str) -> set[str]:
        """Returns the name of the folder at a store's top that holds a path."""
        names = set()
        for each in self._both_spellings(target):
            for store in self._stores:
                if self._is_in(each, store):
                    names.add(each[len(store) + 1 :].partition(os.sep)[0].lower())
        return names

    def _has_store(self, target: str) -> bool:
        # To remove a symlink leaves what it leads to.
        real = os.path.join(os.path.realpath(os.path.dirname(target)), os.path.basename(target))
        return any(self._is_in(store, real) for store in self._stores)

    def _is_in(self, path: str, folder: str) -> bool:
        if _is_within(os.path.normcase(path), os.path.normcase(folder), os.sep):
            return True
        return _is_within(path.lower(), folder.lower(), os.sep) and self.ignores_case


def other_projects(action: ToolAction, folder: str) -> dict[str, ToolAction]:
    """Returns the top of each project that a call touches, apart from that of its folder, with what it does there."""
    places: list[tuple[str, Command | Edit]] = [(each.folder, each) for each in action.commands if each.folder]
    for edit in action.edits:
        path = _absolute(edit.path, folder)
        places.append((path if edit.listed_by or edit.sources else os.path.dirname(os.path.realpath(path)), edit))
    tops = {place: _project_of(os.path.realpath(_absolute(place, folder))) for place in {place for place, _ in places}}
    own = _project_of(folder) if places else ""
    parts: dict[str, ToolAction] = {}
    # An edit has one copy, by which `ChatGuards` knows that it is a command's.
    copies: dict[Edit, Edit] = {}
    for place, step in places:
        if tops[place] in ("", own):
            continue
        from copy import copy

        part = parts.setdefault(tops[place], ToolAction())
        for edit in [step] if isinstance(step, Edit) else step.edits:
            copies.setdefault(edit, copy(edit)).path = _absolute(edit.path, folder)
        if isinstance(step, Edit):
            part.edits.append(copies[step])
        else:
            step = copy(step)
            step.folder, step.edits = _absolute(step.folder, folder), [copies[edit] for edit in step.edits]
            part.commands.append(step)
    return dict(islice(parts.items(), _MOST_PROJECTS))


def targets(edit: Edit, folder: str) -> list[str]:
    """Returns the absolute paths that an edit changes: its own, those that it matches, or what arrives in it."""
    # What is above a folder that only the shell knows is not known.
    if "$" in edit.path and ".." in edit.path.partition("$")[2]:
        return []
    path = _absolute(edit.path, folder)
    if edit.sources and (os.path.isdir(path) or edit.path.endswith("/")):
        names = [os.path.basename(source.rstrip("/")) for source in edit.sources]
        # `cp -r other/. here` brings files whose names the line does not show.
        return [os.path.join(path, "*" if name in ("", ".", "..") else name) for name in names]
    paths = [path] if os.path.lexists(path) or not edit.only_if_it_exists else []
    if 0 < edit.path.count("*") + edit.path.count("?") < 4:
        import glob

        paths += islice(glob.iglob(_absolute(edit.path, glob.escape(folder))), _MOST_MATCHES)
    if "{" in edit.path and "," in edit.path:
        paths += [os.path.normpath(each) for each in expand_braces(path)]
    return paths


def _absolute(path: str, folder: str) -> str:
    if TOP_OF_CHECKOUT in path:
        start, _, rest = path.rpartition(TOP_OF_CHECKOUT)
        if top := _checkout_of(_absolute(start.replace(TOP_OF_CHECKOUT, "."), folder)):
            return os.path.normpath(top + rest)
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _both_spellings(path: str) -> list[str]:
    return list(dict.fromkeys([path, os.path.realpath(path)]))


def _is_within(path: str, folder: str, separator: str = "/") -> bool:
    return not folder or path == folder or path.startswith(folder.removesuffix(separator) + separator)


def _walk(folder: str, path: str) -> Iterator[str]:
    """Yields what is in a folder, whose own path from the project's top is `path`."""
    if os.path.basename(path) in _INSTALLED:
        return
    for inner, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _INSTALLED]
        start = f"{path}/{inner[len(folder) :].strip(os.sep).replace(os.sep, '/')}".strip("/")
        yield from (f"{start}/{name}".lstrip("/") for name in (*files, *folders))


def _nearest_with(folder: str, signs: Sequence[str]) -> str:
    while not any(os.path.exists(os.path.join(folder, sign)) for sign in signs):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def _checkout_of(folder: str) -> str:
    top = _nearest_with(folder, [".git"])
    # An empty `.git`, as a sandbox may leave, makes no repository.
    if top and os.path.isdir(os.path.join(top, ".git")) and not os.path.exists(os.path.join(top, ".git", "HEAD")):
        return _checkout_of(os.path.dirname(top)) if top != os.path.dirname(top) else ""
    return top


def _project_of(folder: str) -> str:
    """Returns the top of the checkout, or of the part of it that has a store of its own."""
    return max(_checkout_of(folder), _nearest_with(folder, [".agents/.engram"]), key=len)


def _are_one_clone(one: str, other: str) -> bool:
    from engram.git.location import store_at

    return store_at(one).common_dir == store_at(other).common_dir
