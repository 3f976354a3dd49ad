"""Fuzzes one of our parsers with atheris, from the `fuzz` extra. Further arguments go to libFuzzer.

python scripts/fuzz.py candidates|receipts|replies|frontmatter [-max_total_time=60]
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

with atheris.instrument_imports(include=["engram"]):
    from support.parser_laws import LAWS


def main() -> None:
    law = next((law for law in LAWS if [law.__name__] == sys.argv[1:2]), None)
    if law is None:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(LAWS[law]):
            Path(corpus, str(number)).write_bytes(sample.encode())
        atheris.Setup([sys.argv[0], corpus, "-seed=1", *sys.argv[2:]], lambda data: law(data.decode(errors="replace")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
