"""What `engram` exports: frozen dataclasses that are cheap to import."""

import ast
import json
import subprocess
import sys
from dataclasses import FrozenInstanceError, asdict, fields, is_dataclass, replace
from enum import StrEnum
from pathlib import Path

import pytest

import engram
from engram import results
from engram.cli.output import as_json

CLASSES = [getattr(engram, name) for name in results.MODULE_OF]
RESULTS = [kind for kind in CLASSES if not issubclass(kind, StrEnum)]


@pytest.mark.parametrize("kind", RESULTS, ids=lambda kind: kind.__name__)
def test_every_field_of_a_result_counts(kind):
    assert is_dataclass(kind) and not issubclass(kind, tuple | dict | str)
    values = {field.name: f"its {field.name}" for field in fields(kind)}
    others = dict.fromkeys(values, "another")
    if kind is engram.Answer:
        # It checks its values as it is made.
        values |= {"action": "accept", "numbers": (1,)}
        others |= {"action": "reject", "numbers": (2,)}
    result = kind(**values)
    assert asdict(result) == vars(result) == values and replace(result) == result
    for name, other in others.items():
        changed = replace(result, **{name: other})
        assert changed != result and asdict(changed) == values | {name: other}
        with pytest.raises(FrozenInstanceError):
            setattr(result, name, other)


def test_real_results_can_be_copied_and_turned_into_dicts(project):
    api = project.api
    plan = api.save("rule", "Always indent with tabs.", force=True)
    shown = api.show(plan.written[0])
    proposed = api.propose("", "CI runs on Debian.", actor="agent", scope="team", apply=True)
    returned = [plan, shown, api.show(shown.evidence[0]), proposed, api.reject(proposed.candidate_id, "Wrong")]
    returned += [api.status(), api.verify(), api.search("tabs"), api.load(), api.audit(), *api.log()]
    returned += [api.policy_show(), api.autosave_status(), api.classify("Never push."), api.rights("agent")]
    for result in returned:
        assert type(result) in RESULTS and replace(result) == result
        assert list(asdict(result)) == [field.name for field in fields(result)]
        json.dumps(as_json(result))
    assert replace(api.status(), waiting=1).ok


def test_a_failed_check_is_false():
    problem = engram.Problem("a", "modified", "it was edited")
    assert problem.remedy == engram.Remedy.RESTORE
    assert engram.MergeCheck("a", "b") and not engram.MergeCheck("a", "b", [problem])
    for kind in (engram.Verification, engram.Health, engram.Diagnosis, engram.Synced, engram.UpdatedUpstreams):
        result = kind(**dict.fromkeys(field.name for field in fields(kind)))
        assert replace(result, ok=True) and not replace(result, ok=False)


def test_type_checkers_see_the_names_that_programs_do():
    tree = ast.parse(Path(results.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module != "typing"]
    assert {alias.asname: node.module for node in imports for alias in node.names} == results.MODULE_OF


def modules_after_importing(name):
    program = f"import sys; from engram import {name}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    )


def test_naming_a_type_loads_no_feature():
    most = len(modules_after_importing("Engram"))
    for name in {module: name for name, module in results.MODULE_OF.items()}.values():
        loaded = modules_after_importing(name)
        assert len(loaded) <= most and not loaded & {"sqlite3", "subprocess", "yaml", "engram.api"}, name


def test_a_candidate_that_waits_with_its_fields_under_metadata_is_read_whole(project):
    keys = {"guard_commands": ["npm install"], "triggers": ["packages"]}
    project.api.propose("", "Never use npm.", actor="agent", scope="team", share=True, apply=True, **keys)
    [path] = project.path.glob(".agents/.engram/inbox/shared/*.json")
    record = json.loads(path.read_text())
    assert not keys.keys() & record["candidate"]["metadata"].keys()
    digest = project.api.review(dry_run=True).digest
    for key in keys:
        record["candidate"]["metadata"][key] = record["candidate"].pop(key)
    path.write_text(json.dumps(record))
    [identifier] = project.api.review(force=True, expect=digest).written
    assert keys.items() <= project.api.show(identifier).fields.items()
