"""Knowing that a tool hook has nothing to do, without opening the index.

A lookout is a note of what the guards in force look for, with the stamp of every folder and file whose change could
alter that. While the stamps hold, it may say that a call concerns no guard. It never stops a call and holds no
memory's text: for either, the stores are opened and the rule passes `serving.admit`.
"""

import os
import time

from engram import __version__, home
from engram.agents import hook_cache
from engram.agents.hooks import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.recall.guarding import InForce

# A second change within the clock's step would leave a stamp as it is. Where times are whole seconds, the step is two.
_FINE_STEP, _COARSE_STEP = 100_000_000, 2_100_000_000
_SECOND = 1_000_000_000
# A store that appears at or above the working folder brings one of these, or else a pin.
_SIGNS_OF_A_STORE = (".agents/.engram/traces/receipts", ".agents/engram.json", "traces/receipts")


class Lookout:
    def __init__(self) -> None:
        self.project = ""
        self.stores: list[str] = []
        # The id and the guard keys of each rule. A forked rule has two.
        self.guards: list[tuple[str, dict[str, object]]] = []
        self.withheld: list[str] = []
        self.watched: list[str] = []
        # A checksum of the stamps. It differs once anything is approved, and on another day.
        self.as_of = ""


def current(call: Call, folder: str) -> Lookout | None:
    """Returns the lookout for this folder, unless anything that it rests on has changed."""
    lookout = Lookout()
    vars(lookout).update(hook_cache.read(*_key(call, folder)))
    return lookout if lookout.as_of == _stamp(lookout.watched)[0] else None


def renew(call: Call, folder: str, project: str, in_force: "InForce", read_from: int) -> Lookout:
    """Makes the lookout from what was read since the time `read_from`, and keeps it if nothing changed meanwhile."""
    from engram.guards.guard import KEYS

    lookout = Lookout()
    lookout.project, lookout.stores, lookout.withheld = project, in_force.stores, in_force.withheld
    for rule in in_force.rules:
        lookout.guards.append((rule.id, {key: rule.fields[key] for key in KEYS if key in rule.fields}))
    lookout.watched = list(dict.fromkeys([*in_force.watched, *_places_for_a_store(folder)]))
    lookout.as_of, settled_at = _stamp(lookout.watched)
    if settled_at < read_from:
        hook_cache.write(vars(lookout), *_key(call, folder))
    return lookout


def _key(call: Call, folder: str) -> tuple[str, ...]:
    store = call.store or os.environ.get("ENGRAM_STORE")
    return ("guards", __version__, folder, call.identity, os.path.abspath(store) if store else "", home.data_path())


def _places_for_a_store(folder: str) -> list[str]:
    places = [home.data_path("pins"), home.data_path("personal", "traces", "receipts")]
    while True:
        places += [os.path.join(folder, sign) for sign in _SIGNS_OF_A_STORE]
        if folder == os.path.dirname(folder):
            return places
        folder = os.path.dirname(folder)


def _stamp(paths: list[str]) -> tuple[str, int]:
    """Returns a checksum of the paths' stamps and the day, and the time after which any change would show in it."""
    stamps = [time.strftime("%Y-%m-%d")]
    settled_at = 0
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            stamps.append("")
            continue
        stamps.append(f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}")
        # On Windows, st_ctime is when the file was made.
        changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
        settled_at = max(settled_at, changed + (_FINE_STEP if changed % _SECOND else _COARSE_STEP))
    return hook_cache.checksum(*stamps), settled_at
