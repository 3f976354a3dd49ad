"""The repository and the store that most tests start from: made once by the real programs, and then copied."""

import os
import shutil
from pathlib import Path
from unittest import mock

from support.people import Checkout, Person

import engram
from engram.git.location import follow_rename, store_at
from engram.index.database import index_path


class Templates:
    def __init__(self, folder):
        self._person = Person(folder / "home", "approver")
        self._repo = self._person.new_repository(folder / "repo")
        for sample in self._repo.path.glob(".git/hooks/*.sample"):
            sample.unlink()
        self._project = _copy(self._repo, self._person, folder / "project")
        with mock.patch.dict(os.environ, self._person.environment, clear=True):
            engram.Engram.init(self._project.path)
            store = store_at(str(self._project.store))
            self._pins, self._index = store.pins.read(), index_path(store)

    def repository(self, person, path):
        """Does what `person.new_repository` does."""
        if not self._is_like_ours(person, ".gitconfig"):
            return person.new_repository(path)
        for name in ("key", "key.pub"):
            shutil.copy(self._person.home / name, person.home)
        person.key = person.home / "key"
        return _copy(self._repo, person, path)

    def init(self, checkout):
        """Does what `Engram.init` does. If a fixture has changed the person or the repository, it really runs."""
        person = checkout.person
        is_untouched = (
            self._is_like_ours(person, ".gitconfig", "key", "key.pub")
            and _without_pytests(os.environ) == _without_pytests(person.environment)
            and _files(checkout.path) == _files(self._repo.path)
        )
        if not is_untouched:
            engram.Engram.init(checkout.path)
            return
        _copy(self._project, person, checkout.path)
        # Pins and indexes are filed under the store's path.
        store = store_at(str(checkout.store))
        follow_rename(store)
        store.pins.write(store.prefix, self._pins[store.prefix])
        Path(index_path(store)).parent.mkdir(mode=0o700)
        for suffix in ("", "-wal"):
            if os.path.exists(self._index + suffix):
                shutil.copy(self._index + suffix, index_path(store) + suffix)

    def _is_like_ours(self, person, *names):
        def at_our_home(text):
            return str(text).replace(str(person.home), str(self._person.home))

        environment = {name: at_our_home(value) for name, value in person.environment.items()}
        return (
            sorted(os.listdir(person.home)) == sorted(names)
            and all(at_our_home((person.home / n).read_text()) == (self._person.home / n).read_text() for n in names)
            and _without_pytests(environment) == _without_pytests(self._person.environment)
        )


def _without_pytests(environment):
    return {name: value for name, value in environment.items() if name != "PYTEST_CURRENT_TEST"}


def _files(folder):
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder): path.read_bytes() for path in paths if path != folder / ".git" / "index"}


def _copy(source, person, path):
    def copy_file(old, new):
        # Git's objects are read-only, and one that is there already is the same.
        if not (os.path.exists(new) and f"{os.sep}objects{os.sep}" in new):
            shutil.copy(old, new)

    shutil.copytree(source.path, path, copy_function=copy_file, dirs_exist_ok=True)
    checkout = Checkout(person, path)
    settings = checkout.path / ".git" / "config"
    settings.write_text(settings.read_text().replace(source.path.as_posix(), checkout.path.as_posix()))
    # Git's index remembers each file's inode and times.
    checkout.git("update-index", "--refresh")
    return checkout
