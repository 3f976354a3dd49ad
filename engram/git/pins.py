"""The root that this user first saw for a store, kept where no commit can reach it.

A pin decides which root a store must have, so a store that is swapped for a self-signed one is not served. It relies on
the user's data folder, which whoever runs programs as that user can change. A damaged pin file is an error, since
reading it as empty would trust any root.
"""

import json
from typing import Any

from engram import home
from engram.errors import EngramError
from engram.text import is_hex, path_key, write_atomically
from engram.trust.authority import Pin


class Pins:
    """The pins of one repository, by each store's path in it."""

    def __init__(self, repository: str) -> None:
        self._file = home.data_path("pins", path_key(repository) + ".json")

    def read(self) -> dict[str, Pin]:
        """Returns each store's pin by its path in the repository. There are none before the first use.

        Raises:
            EngramError: The pin file is damaged, or cannot be read.
        """
        try:
            with open(self._file, "rb") as file:
                stores: dict[str, Any] = json.load(file)
            # Engram never writes an empty one, and reading it as no pin would trust whatever root is there.
            if not stores:
                raise ValueError
            return {path: _checked(Pin(pin["root"], tuple(pin["picked"]))) for path, pin in stores.items()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise EngramError(f"Cannot read the pin file {self._file}: {error.strerror}. Fix that.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise EngramError(
                f"The pin file {self._file} is damaged. Delete it, then confirm the store's id with an admin."
            ) from None

    def write(self, store_path: str, pin: Pin) -> None:
        """Sets one store's pin, and keeps the others. The caller has decided that the root is to be trusted.

        Raises:
            EngramError: As `read` does.
            OSError: The file cannot be written.
        """
        self._save(self.read() | {store_path: pin})

    def move(self, old_path: str, new_path: str) -> None:
        """Trusts a store at its new path, and no longer at its old one, in a single write."""
        pins = self.read()
        pins[new_path] = pins.pop(old_path)
        self._save(pins)

    def _save(self, pins: dict[str, Pin]) -> None:
        stores = {path: entry._asdict() for path, entry in pins.items()}
        write_atomically(self._file, json.dumps(stores).encode())


def _checked(pin: Pin) -> Pin:
    for name in (pin.root, *pin.picked):
        if not isinstance(name, str) or len(name) != 64 or not is_hex(name):
            raise ValueError
    return pin
