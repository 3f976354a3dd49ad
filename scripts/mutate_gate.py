"""Checks that the tests notice when a rule is taken out of the gate, engram/trust/serving.py.

    python scripts/mutate_gate.py [RULE...]

For each numbered rule it makes a copy of the code without that rule, and runs the tests named `test_NUMBER_...` in
tests/trust/test_gate.py. One must fail at an assertion. It exits with 1 if a rule can go unnoticed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
GATE = "engram/trust/serving.py"
# Most rules are taken out by dropping their `raise`. These two are choices of a version instead.
REPLACEMENTS = {
    1: ("[history.current]", "history.versions"),
    16: ("history.last_counted", "[]"),
}


def without_rule(source: str, rule: int) -> str:
    if rule in REPLACEMENTS:
        mutated = source.replace(*REPLACEMENTS[rule])
    else:
        mutated = re.sub(rf'raise Withheld\("{rule}: .*', "pass", source)
    if mutated == source:
        sys.exit(f"Rule {rule} is not in {GATE} as this script knows it. Update REPLACEMENTS.")
    return mutated


def run_tests(copy: Path, source: str, rules: list[int]) -> subprocess.CompletedProcess[str]:
    (copy / GATE).write_text(source)
    names = " or ".join(f"test_{rule}_" for rule in rules)
    # With -B, no compiled file of one mutant is left for the next to load.
    pytest = [sys.executable, "-B", "-m", "pytest", "-xq", "--tb=short", "tests/trust/test_gate.py", "-k", names]
    return subprocess.run(pytest, cwd=copy, capture_output=True, text=True, check=False)


def main() -> int:
    source = (PROJECT / GATE).read_text()
    documented = re.findall(r"^(\d+)\. ", source, re.MULTILINE)
    rules = [int(rule) for rule in sys.argv[1:] or documented]
    unnoticed = []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("engram", "tests"):
            shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("serving.*.pyc"))
        shutil.copy(PROJECT / "pyproject.toml", copy)
        whole = run_tests(copy, source, rules)
        if whole.returncode:
            sys.exit(f"The tests fail with every rule in place:\n{whole.stdout}")
        for rule in rules:
            output = run_tests(copy, without_rule(source, rule), [rule]).stdout
            noticed = re.search(r"^E +(AssertionError|assert )", output, re.MULTILINE)
            print(f"rule {rule}: {'a test fails' if noticed else 'NO TEST FAILS'}", flush=True)
            if not noticed:
                unnoticed.append(rule)
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
