"""The rules in trust/, handed records with no repository, disk or index."""

import json

import pytest
from support.paper_store import ADMIN, GUARDED, MEMBER, SECOND, STRANGER, TEAM, PaperStore, policy_text

from engram.errors import Refused
from engram.formats.policy import Source
from engram.formats.policy_text import parse_policy, url_problem, with_needed_format
from engram.formats.receipt import Kind, parse_receipt
from engram.formats.writing import rewritten
from engram.trust import access, inspection, serving, succession, upstreams
from engram.trust.authority import Pin, Untrusted
from engram.trust.policy_chain import granted_by_both, merged, resolve, with_removals
from engram.trust.succession import key_changes
from engram.trust.verifier import Version, trace_history

BOSS, DEPUTY = ADMIN.entry(admin=True), SECOND.entry(admin=True)
ABSENT = "0" * 64


def authority_of(store):
    receipts = [parse_receipt(text.encode()) for path, text in store.files.items() if "receipts" in path]
    return resolve([receipt for receipt in receipts if receipt.kind != Kind.MEMORY], Pin(store.root))


def policy(*approvers, **settings):
    return parse_policy(policy_text(approvers, **settings), "policy")


def names(granted):
    return sorted(approver.name.partition("@")[0] for approver in granted.approvers.values())


def test_an_admin_whom_a_stranded_policy_names_can_bind_after_it():
    store = PaperStore(MEMBER.entry())
    store.policy(ADMIN, BOSS, DEPUTY, MEMBER.entry(), after=[ABSENT])
    last = store.policy(SECOND, BOSS, DEPUTY)
    authority = authority_of(store)
    assert authority.stranded == {last: ABSENT}
    assert names(authority.policy) == ["admin"]


def test_a_follower_that_does_not_bind_lifts_nothing():
    store = PaperStore(MEMBER.entry())
    revocation = store.policy(ADMIN, BOSS, DEPUTY, after=[ABSENT])
    store.policy(SECOND, BOSS, DEPUTY, MEMBER.entry(), after=[revocation, "1" * 64])
    assert list(authority_of(store).stranded) == [revocation]


@pytest.mark.parametrize("how", ["following", "settling"])
def test_an_admin_whom_a_stranded_policy_removes_cannot_lift_it(how):
    store = PaperStore(DEPUTY)
    removal = store.policy(ADMIN, BOSS, after=[ABSENT])
    joining = {"after": [removal]} if how == "following" else {"after": [store.root], "settles": [removal]}
    store.policy(SECOND, BOSS, DEPUTY, **joining)
    authority = authority_of(store)
    assert removal in authority.stranded and names(authority.policy) == ["admin"]


def test_a_removed_admin_cannot_reopen_a_settled_gap():
    store = PaperStore(DEPUTY)
    stranded = store.policy(ADMIN, BOSS, DEPUTY, after=[ABSENT])
    store.policy(ADMIN, BOSS, after=[store.root], settles=[stranded])
    store.policy(SECOND, DEPUTY, after=[stranded])
    authority = authority_of(store)
    assert not authority.stranded and names(authority.policy) == ["admin"]


@pytest.mark.parametrize("settles", [True, False])
def test_a_merge_may_not_unbind_a_policy_by_removing_its_signer(settles):
    store = PaperStore(DEPUTY)
    removal = store.policy(ADMIN, BOSS, after=[ABSENT])
    base = authority_of(store)
    store.policy(SECOND, DEPUTY, after=[store.root], settles=[removal] if settles else [])
    assert [problem.status for problem in succession.policy_problems(base, authority_of(store), list)] == ["stranded"]


def test_a_stranded_policy_that_cannot_be_read_stops_the_reader_only_if_an_admin_signed_it():
    store = PaperStore()
    store.sign(STRANGER, kind="policy", after=[ABSENT], policy="format: 3")
    assert not authority_of(store).stranded
    store.sign(ADMIN, kind="policy", after=[ABSENT], policy="format: 3")
    with pytest.raises(Untrusted, match="Upgrade"):
        authority_of(store)


def test_an_actor_reads_in_a_gap_only_what_each_policy_lets_it():
    store = PaperStore(reads=["team", "public"])
    assert access.may_read(authority_of(store).policy, "agent", TEAM, "team")
    store.policy(ADMIN, BOSS, after=[ABSENT], reads=["public", GUARDED])
    authority = authority_of(store)
    for granted in (authority.policy, authority.from_json(authority.to_json()).policy):
        assert not access.may_read(granted, "agent", TEAM, "team")


def test_with_several_heads_the_highest_count_holds_and_namesakes_are_one_person():
    store = PaperStore(MEMBER.entry(), SECOND.entry())
    store.policy(ADMIN, BOSS, MEMBER.entry(), SECOND.entry(), approvals=2)
    store.policy(ADMIN, BOSS, {**MEMBER.entry(), "name": ADMIN.name}, SECOND.entry(), after=[store.root])
    version = Version(ABSENT, ADMIN.public, "add", GUARDED, ABSENT, ())
    store.endorse(MEMBER, ABSENT)
    needed, signed, could_sign = trace_history([version], authority_of(store)).unendorsed[ABSENT]
    assert (needed, len(signed), [approver.name for approver in could_sign]) == (2, 1, [SECOND.name])
    store.endorse(SECOND, ABSENT)
    assert trace_history([version], authority_of(store)).current == version


def test_a_key_that_was_ever_add_only_is_not_believed():
    store = PaperStore(MEMBER.entry(add_only=True))
    store.policy(ADMIN, BOSS, MEMBER.entry())
    authority = authority_of(store)
    assert [authority.via_of(key.public, "prompt") for key in (MEMBER, ADMIN)] == ["autosave", "prompt"]


def test_merging_takes_each_sides_changes_and_the_narrower_of_two():
    base = policy(BOSS, MEMBER.entry(TEAM), SECOND.entry())
    ours = policy(BOSS, MEMBER.entry(), SECOND.entry(), STRANGER.entry())
    theirs = policy(BOSS, MEMBER.entry(TEAM, GUARDED), approvals=2)
    result = parse_policy(rewritten(policy_text([BOSS]), merged(base, ours, theirs)), "policy")
    assert names(result) == ["admin", "member", "stranger"]
    assert (result.approvers[MEMBER.public].sources, result.approvals_of(GUARDED)) == ([TEAM, GUARDED], 2)


def test_only_the_removals_of_an_annulled_policy_are_carried_over():
    base = policy(BOSS, MEMBER.entry(), SECOND.entry(TEAM))
    fallen = policy(BOSS, SECOND.entry(), STRANGER.entry(), reads=["*"])
    result = with_removals(base, base, fallen)
    assert [(change.name, change.after) for change in key_changes(base, result)] == [(MEMBER.name, None)]
    assert list(result.actors["agent"].reads) == ["team"]


def test_a_source_that_one_policy_lacks_is_closed_and_keeps_its_count():
    text = policy_text([BOSS], approvals=2)
    without = json.loads(text)
    del without["sources"][GUARDED]
    both = granted_by_both(parse_policy(text, "policy"), parse_policy(json.dumps(without), "policy"))
    result = parse_policy(rewritten(text, both), "policy")
    assert result.approvals_of(GUARDED) == 2
    assert not any(access.may_read(result, actor, GUARDED, "team") for actor in ("agent", "owner"))


def test_the_keys_of_format_2_need_it():
    text = policy_text([BOSS], approvals=2).replace('"format": 2', '"Format": 1')
    with pytest.raises(Refused, match="`approvals` needs `format: 2`"):
        parse_policy(text, "policy")
    assert parse_policy(with_needed_format(text, "policy"), "policy").format == 2
    assert with_needed_format(policy_text([BOSS]), "policy") == policy_text([BOSS])


def test_an_unsigned_edit_cannot_switch_off_a_guard_or_what_several_people_signed():
    plain, guarded = Source(100, "owner", "team"), Source(1, "owner", "team", approvals=2)
    assert not serving.survives_broken_passage({}, plain)
    assert serving.survives_broken_passage({"guard_text": ["TODO"]}, plain) and serving.survives_broken_passage(
        {}, guarded
    )
    assert serving.precedence(guarded) > serving.precedence(plain)


def test_upstream_memory_is_read_by_visibility_alone():
    ours = policy(BOSS, reads=["public", TEAM])
    assert [upstreams.may_read(ours, "agent", audience) for audience in ("public", "team")] == [True, False]
    assert not upstreams.may_read(ours, "unknown", "public")
    assert upstreams.fields_here({"anchors": ["a"], "follows": "b#1", "tags": ["c"]}) == {"tags": ["c"]}


@pytest.mark.parametrize(
    "url", ["git@example.com:team/memory.git", "ssh://git@example.com:22/a", "https://example.com/a@b"]
)
def test_a_remote_url(url):
    assert url_problem(url) is None and not upstreams.is_local(url)


@pytest.mark.parametrize("url", ["/srv/memory", "../memory", "FILE:///srv/memory", "C:\\memory", "C:/memory", "./a:b"])
def test_a_local_url(url):
    assert upstreams.is_local(url)


@pytest.mark.parametrize(
    "url", ["--upload-pack=x", "ssh://-oProxyCommand=x/a", "ext::sh", "https://me:word@example.com/a", "a\nb", " "]
)
def test_a_url_that_may_not_be_signed(url):
    with pytest.raises(Refused):
        policy(BOSS, upstreams={"company": {"url": url, "root": ABSENT}})


def test_one_key_is_a_conflict_only_where_globs_can_overlap():
    web = inspection.KeyHolder("a.md", "linter", "team", ["packages/web/**"])
    api = inspection.KeyHolder("b.md", "linter", "team", ["packages/api/**"])
    everywhere = inspection.KeyHolder("c.md", "linter", "team", [])
    assert inspection.shared_keys([web, api]) == []
    assert inspection.shared_keys([web, everywhere._replace(visibility="private")]) == []
    assert [warning.path for warning in inspection.shared_keys([everywhere, web, api])] == ["c.md"]
