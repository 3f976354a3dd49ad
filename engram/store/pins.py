"""The root that this user first saw for a store, kept where no commit can reach it."""

import json
import os
from typing import Any

from engram import home
from engram.errors import EngramError
from engram.text import content_hash, write_atomically
from engram.trust.authority import Pin


class Pins:
    """The pins of one repository, by each store's path in it."""

    def __init__(self, repository: str) -> None:
        self._file = home.data_path("pins", content_hash(os.fsencode(repository))[:32] + ".json")

    def read(self) -> dict[str, Pin]:
        try:
            with open(self._file, "rb") as file:
                stores: dict[str, Any] = json.load(file)
            return {path: Pin(pin["root"], tuple(pin["picked"])) for path, pin in stores.items()}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise EngramError(
                f"The pin file {self._file} is damaged. Delete it, then confirm the store's id with an admin."
            ) from None

    def write(self, store_path: str, pin: Pin) -> None:
        stores = {path: entry._asdict() for path, entry in (self.read() | {store_path: pin}).items()}
        write_atomically(self._file, json.dumps(stores).encode())
