"""Whatever is put among the receipts or the memories, the rest of the store is still served."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.forgery import memory_text, reported, served, sha256

from engram.trust.authority import Untrusted

ORIGINAL = ["The staging port is 8080."]
SEEDED = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text + "more\n",
        lambda text: text + text.partition("\n")[2],
        lambda text: text.partition("\n")[0] + "\n",
        lambda text: text.replace('"add"', '"update"'),
        lambda text: "",
    ],
    ids=["trailing bytes", "two signatures", "no signature", "edited", "empty"],
)
def test_a_damaged_receipt_approves_nothing(project, forger, port, damage):
    path = forger.path_of(*forger.receipts_of(port))
    path.write_text(damage(path.read_text()))
    assert served(project, "port") == []
    assert reported(project) == {"receipt": "invalid", port: "unapproved"}


@pytest.mark.parametrize(
    "extra", ['"format": 1', '"a": NaN', '"time": 5', '"via": null', '"a": "\\ud800"', '"a": 1\r', '"a": ' + "[" * 9999]
)
def test_a_signed_line_that_readers_could_disagree_on_is_invalid(project, forger, extra):
    path = forger.path_of(forger.memory(forger.admin, "port", *ORIGINAL))
    line = path.read_text().partition("\n")[0]
    path.unlink()
    forger.sign_line(forger.admin, f"{line[:-1]}, {extra}}}\n")
    assert served(project, "port") == []
    assert reported(project) == {"receipt": "invalid", "port": "unapproved"}


def test_an_unknown_field_is_ignored(project, forger):
    forger.memory(forger.admin, "port", *ORIGINAL, added_later={"a": [1]})
    assert served(project, "port") == ORIGINAL


NEWER = [{"format": 2}, {"format": True}, {"kind": "lease"}, {"changes": [{"action": "lend"}]}]


@pytest.mark.parametrize("fields", NEWER)
def test_a_receipt_from_a_later_release_asks_for_an_upgrade_only_if_its_key_is_trusted(
    project, forger, port, stranger, fields
):
    forger.sign(stranger, **{"kind": "memory", **fields})
    assert served(project, "port") == ORIGINAL
    forger.sign(forger.admin, **{"kind": "memory", **fields})
    with pytest.raises(Untrusted, match="Upgrade"):
        project.api.search("port")
    assert reported(project) == {"receipts": "invalid"}


def test_a_policy_from_a_later_release_asks_for_an_upgrade(project, forger, port):
    forger.sign(forger.admin, kind="policy", after=[forger.root], policy="format: 2\n")
    with pytest.raises(Untrusted, match="Upgrade"):
        project.api.search("port")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.just(sha256("")),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def test_no_receipt_of_a_strangers_changes_what_is_served(project, forger, port, stranger):
    change = {"id": port, "action": "update", "source": "project-memory", "sha256": None, "after": [], "evidence": []}
    common = {"format": 1, "store": forger.root, "key": stranger.public, "approver": "", "time": ""}
    policy = {"policy": forger.policy_text(stranger.entry(admin=True)), "after": [forger.root], "keep": []}

    def varied(sound, *more):
        changed = st.dictionaries(st.sampled_from([*sound, *more]), VALUES, max_size=2)
        return changed.map(lambda fields: sound | fields)

    @SEEDED
    @given(
        varied({**common, "kind": "policy", **policy}, "replaces")
        | varied({**common, "kind": "policy", **policy, "store": None, "after": []}, "replaces")
        | varied(change).flatmap(lambda one: varied({**common, "kind": "memory", "changes": [one]}))
    )
    def check(payload):
        path = forger.path_of(forger.sign_line(stranger, json.dumps(payload) + "\n"))
        assert [hit.text for hit in project.api.search("port").hits] == ORIGINAL
        assert reported(project) in ({}, {"receipt": "invalid"})
        path.unlink()

    check()


def test_no_frontmatter_of_an_unapproved_file_changes_what_is_served(project, forger, port):
    keys = "id type source visibility lifecycle key title tags triggers created valid_until evidence_refs depends_on"

    @SEEDED
    @given(st.dictionaries(st.sampled_from([*keys.split(), "applies_to", "confidence", "project"]), VALUES))
    def check(fields):
        path = forger.write("memory/knowledge/odd.md", f"---\n{json.dumps(fields)}\n---\nAnother port.\n")
        assert [hit.text for hit in project.api.search("port").hits] == ORIGINAL
        assert reported(project) in ({"odd": "invalid"}, {"odd": "unapproved"})
        path.unlink()

    check()


@pytest.mark.parametrize(
    "path", ["memory/.md", "memory/a\nb.md", "memory/\udcff.md", "traces/receipts/\udcff", "traces/ab/\udcff"]
)
def test_an_odd_file_name_is_reported_and_hides_nothing(project, forger, port, path):
    try:
        forger.write(path, memory_text("odd", "Another port."))
    except OSError:
        pytest.skip("this disk refuses the name")
    assert served(project, "port") == ORIGINAL
    assert len(reported(project)) == 1
