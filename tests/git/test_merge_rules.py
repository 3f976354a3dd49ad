"""The rules of a merge and of the memory branch, with no repository."""

import pytest

from engram.formats.policy import Policy
from engram.guards.guard import Guard
from engram.trust import inspection, merge_rules
from engram.trust.authority import Authority
from engram.trust.merge_rules import Lasting
from engram.trust.problems import Problem

OLD, NEW = "a" * 64, "b" * 64
RECEIPT = f"traces/receipts/aa/{OLD}"


def authority(root, *former):
    return Authority(
        root, list(former), Policy({"sources": {}, "actors": {}, "approvers": []}), frozenset(), {}, {}, {}
    )


def test_where_files_make_a_store():
    paths = [RECEIPT, f"upstream/company/{RECEIPT}", "web/.Agents/.engram/memory/a.md", "shop/traces/receipts/a.py"]
    assert merge_rules.store_prefixes(paths) == {"", "web/.Agents/.engram/"}
    assert merge_rules.store_prefixes([f"upstream/company/{RECEIPT}"]) == {"upstream/company/"}


@pytest.mark.parametrize(
    ("base", "merged", "accepted", "is_new_place", "cause"),
    [
        (authority(OLD), authority(OLD), [], False, None),
        (authority(OLD), authority(OLD), [], True, "a store at this place"),
        (None, authority(NEW), [OLD], True, "a store at this place"),
        (None, authority(NEW), [NEW], True, None),
        (authority(OLD), authority(NEW, OLD), [], False, "lacks this root"),
        (authority(OLD), authority(NEW, OLD), [NEW], False, None),
        (authority(OLD), authority(NEW), [NEW], False, "does not replace"),
    ],
)
def test_roots(base, merged, accepted, is_new_place, cause):
    problem = merge_rules.root_problem(base, merged, accepted, is_new_place)
    assert cause in problem.detail if cause else problem is None


def test_what_lasts_may_be_neither_deleted_nor_altered():
    lost = merge_rules.lost_files([Lasting("same", "1", "1"), Lasting("gone", "1", ""), Lasting(RECEIPT, "1", "2")])
    assert [(problem.path, problem.status) for problem in lost] == [("gone", "missing"), (RECEIPT, "invalid")]


def test_litter_may_stay_but_not_be_added():
    warnings = [Problem("old", "unapproved", ""), Problem("new", "revoked", ""), Problem("key", "conflict", "")]
    assert [problem.path for problem in merge_rules.added_stray_files(warnings, {"old"})] == ["new"]


def test_what_hides_a_store():
    assert [problem.path for problem in merge_rules.lookalike_name_problems(["memory", "Memory", "docs"])] == ["Memory"]
    assert merge_rules.hides_a_store("web/.agents/.ENGRAM", False, [])
    assert merge_rules.hides_a_store("web/traces", True, ["web/memory/a.md"])
    assert not merge_rules.hides_a_store("web/traces", True, ["web/app.py"])


@pytest.mark.parametrize(
    ("base", "merged", "accepted", "status"),
    [
        (OLD, OLD, [], None),
        (None, NEW, [], "invalid"),
        (None, NEW, [NEW], None),
        (OLD, NEW, [OLD], "invalid"),
        (OLD, "", [], "invalid"),
        (OLD, None, [OLD], "missing"),
        ("", None, [], None),
    ],
)
def test_pointers(base, merged, accepted, status):
    problem = merge_rules.pointer_problem("pointer", base, merged, accepted)
    assert (problem and problem.status) == status


def test_a_guard_is_eased_only_by_a_version_that_counts():
    strict, mild = Guard({"guard_text": "a", "guard_action": "block"}), Guard({"guard_text": "a"})
    base = dict.fromkeys(["tampered", "retired", "eased"], strict)
    settled = {"retired": None, "eased": mild, "brought": strict}
    assert merge_rules.guards_in_force(base, settled) == {"tampered": [strict, strict], "eased": [strict, mild]}


def test_what_the_memory_branch_may_hold():
    allowed = ["memory/rules/.gitkeep", RECEIPT, "upstream/a/memory/b.md", "inbox/shared/a.json", "inbox/.gitignore"]
    refused = ["README.md", ".github/a.yml", "inbox/candidates/a.json", "memory/.GitAttributes", "Memory/a.md"]
    assert [path for path in allowed + refused if inspection.may_be_on_branch(path, True)] == allowed
    assert not inspection.may_be_on_branch("memory/a.md", False)
    assert inspection.are_own_attributes("\r\n".join(inspection.ATTRIBUTES))
    assert not inspection.are_own_attributes("memory/** filter=lfs\n")
