"""Each rule of trust/serving.py, through the hooks, search and MCP, with an index that says the opposite.

`scripts/mutate_gate.py` runs this file once for each refusal that it takes out of the gate.
"""

import json
import sqlite3
from contextlib import closing

import pytest
from support.agents import connect, context_of, hook, refusal_of, settle, tool_hook
from support.forgery import TEAM, Forger, drop_indexes, sha256
from support.teams import approve, set_policy

from engram import Engram
from engram.agents import chat_state
from engram.formats.layout import trace_path
from engram.gates.reply import Answer
from engram.index.database import index_path
from engram.index.refresh import RowWriter
from engram.recall.view import Stores

TEXT = "Install with pnpm, never npm."
ID = "use-pnpm"
PATH = f"memory/rules/{ID}.md"
GUARD = {"guard_commands": "[npm install]", "guard_action": "block"}


def rule_text(text=TEXT, **fields):
    usual = {"schema_version": 3, "id": ID, "type": "rule", "visibility": "team", "source": TEAM, **GUARD}
    header = "".join(f"{key}: {value}\n" for key, value in (usual | fields).items())
    return f"---\n{header}---\n\n# Installing\n\n## Content\n\n{text}\n"


def sign_rule(forger, path=PATH, via="prompt", **fields):
    forger.write(path, rule_text(**fields))
    return forger.change(forger.admin, ID, rule_text(**fields), source=fields.get("source", TEAM), via=via)


def open_stores(project):
    return Stores(project.path).view().served_stores


def run_sql(opened, script):
    with closing(sqlite3.connect(index_path(opened.store))) as db:
        db.executescript(script)


def wrong_index(project, script, store=0):
    """Returns a function that brings the index up to date, and then makes it wrong."""
    return lambda: run_sql(open_stores(project)[store], script)


def stop_for(project, command="npm install zod", **payload):
    return refusal_of(tool_hook(project, "before-tool", "Bash", {"command": command}, **payload))


def through_mcp(project):
    with connect(project, "agent") as agent:
        return json.dumps(agent.call("memory_search", query="install pnpm")["hits"])


READERS = {
    "guard": stop_for,
    "start": lambda project: context_of(hook(project, "session-start", session_id="start")),
    "search": lambda project: str(project.api.search("install pnpm", actor="agent").hits),
    "mcp": through_mcp,
    "list": lambda project: str(project.api.list(actor="agent").memories),
}


def reached(project, spoil=lambda: None, readers=READERS):
    """Names the readers that get the rule. A refusal corrects the index, so it is spoiled anew for each."""
    found = set()
    for name, read in readers.items():
        drop_indexes()
        spoil()
        if "pnpm, never" in read(project):
            found.add(name)
    return found


def test_a_sound_rule_reaches_every_reader(project, forger):
    sign_rule(forger)
    assert reached(project) == set(READERS)


def test_1_a_version_that_was_replaced_does_not_come_back(project, forger):
    first = sign_rule(forger)
    sign_rule(forger, text="Anything goes.", guard_commands="[]")
    forger.write(PATH, rule_text())
    script = f"UPDATE memories SET status = 'ok', receipt = '{first}', guarded = 1"
    assert reached(project, wrong_index(project, script)) == set()


def test_2_a_hash_that_only_the_index_knows_approves_nothing(project, forger):
    receipt = sign_rule(forger, text="Anything goes.", guard_commands="[]")
    forger.write(PATH, rule_text())
    script = f"""UPDATE memories SET status = 'ok', receipt = '{receipt}';
        UPDATE versions SET sha256 = '{sha256(rule_text())}'"""
    assert reached(project, wrong_index(project, script)) == set()


def test_3_a_receipt_that_changed_since_it_was_indexed_approves_nothing(project, forger):
    receipt = forger.path_of(sign_rule(forger))
    signed = receipt.read_text()

    def spoil():
        receipt.write_text(signed)
        open_stores(project)
        receipt.write_text(signed.partition("\n")[0] + "\n")

    assert reached(project, spoil) == set()


def test_4_without_its_evidence_a_rule_is_not_served_and_still_guards(project, forger):
    evidence = '{"text": "Use pnpm."}\n'
    trace = f"tr_{sha256(evidence)[:32]}"
    sign_rule(forger, evidence_refs=f"[{trace}]")

    def spoil():
        forger.write(trace_path(trace), evidence)
        assert project.api.search("pnpm").hits
        forger.write(trace_path(trace), "{}\n")

    assert reached(project, spoil) == {"guard"}


def test_5_personal_memory_stays_in_its_project(project, approver, tmp_path):
    project.api.save("rule", f"{TEXT} | GUARD_COMMAND: npm install", scope="private", force=True)
    assert reached(project) == set(READERS)
    other = approver.new_repository(tmp_path / "other")
    Engram.init(other.path)
    assert reached(other, wrong_index(other, "UPDATE memories SET project = NULL", store=1)) == set()


def test_6_an_actor_gets_only_its_audience(project, forger):
    sign_rule(forger)
    readers = {
        "guard": lambda project: stop_for(project, identity="public_reader"),
        "start": lambda project: context_of(hook(project, "session-start", identity="public_reader")),
        "search": lambda project: str(project.api.search("pnpm", actor="public_reader").hits),
        "mcp": as_public_reader,
    }
    script = "UPDATE memories SET visibility = 'public', source = 'public-knowledge'"
    assert reached(project, wrong_index(project, script), readers) == set()


def as_public_reader(project):
    with connect(project, "public_reader") as agent:
        return json.dumps(agent.call("memory_search", query="pnpm")["hits"])


@pytest.fixture
def upstream(project, tmp_path):
    """Returns a function that signs the rule in another store, and makes that the project's upstream."""

    def upstream(**fields):
        company = project.person.new_repository(tmp_path / "company")
        Engram.init(company.path, key=str(project.person.key))
        sign_rule(Forger(company), **fields)
        company.commit()
        approve(project, "upstream_add", "company", str(company.path))

    return upstream


def test_7_an_upstreams_memory_is_read_by_its_visibility(project, upstream):
    upstream()
    assert reached(project) == set(READERS)
    readers = {
        "guard": lambda project: stop_for(project, identity="public_reader"),
        "search": lambda project: str(project.api.search("pnpm", actor="public_reader").hits),
        "mcp": as_public_reader,
    }
    assert reached(project, wrong_index(project, "UPDATE memories SET visibility = 'public'", -1), readers) == set()


def test_8_what_the_policy_excepts_is_not_served(project, upstream, monkeypatch):
    upstream()
    set_policy(project, "  company:\n", f"  company:\n    except: [{ID}]\n")
    # No row holds the exceptions, so it is the query that is made wrong.
    monkeypatch.setattr("engram.index.queries.Filter.without_ids", lambda self, identifiers: self)
    assert reached(project) == set()


def test_9_what_an_upstream_autosaved_is_not_served(project, upstream):
    upstream(via="autosave")
    script = "UPDATE memories SET autosaved = 0, guarded = 1; UPDATE receipts SET via = 'prompt'"
    assert reached(project, wrong_index(project, script, -1)) == set()


def test_10_a_retired_rule_is_not_served(project, forger, monkeypatch):
    sign_rule(forger, f"memory/archive/{ID}.md", lifecycle="archived")
    index_as(monkeypatch, lifecycle="active")
    assert reached(project) == set()


def index_as(monkeypatch, **fields):
    """Has the index record these fields in the place of a file's own, however often it is built."""
    insert = RowWriter.insert

    def wrongly(self, identifier, path, sha256, memory, *rest):
        return insert(self, identifier, path, sha256, memory._replace(fields=memory.fields | fields), *rest)

    monkeypatch.setattr(RowWriter, "insert", wrongly)


@pytest.mark.parametrize("dates", [{"valid_until": "2020-01-01"}, {"valid_from": "2999-01-01"}])
def test_11_a_rule_that_is_out_of_date_is_only_listed(project, forger, dates):
    sign_rule(forger, **dates)
    spoil = wrong_index(project, "UPDATE memories SET valid_from = NULL, valid_until = NULL")
    assert reached(project, spoil) == {"list"}


def loaded_through_mcp(project, **arguments):
    with connect(project, "agent") as agent:
        return json.dumps(agent.call("memory_load", **arguments))


def test_12_a_rule_comes_only_with_the_files_that_it_names(project, forger):
    sign_rule(forger, applies_to='["web/**"]')

    def readers(path):
        read = {"file_path": str(project.write(path, ""))}
        return {
            "read": lambda project: context_of(tool_hook(project, "after-tool", "Read", read)),
            "load": lambda project: project.api.load(paths=[path]).text,
            "mcp": lambda project: loaded_through_mcp(project, paths=[path]),
        }

    assert reached(project, readers=readers("web/a.ts")) == {"read", "load", "mcp"}
    spoil = wrong_index(project, """UPDATE memories SET applies_to = '["api/**"]'""")
    assert reached(project, spoil, readers("api/a.py")) == set()


@pytest.mark.parametrize("fields", [{"applies_to": '["web/**"]'}, {"load": "matched"}])
def test_13_a_rule_for_some_work_does_not_open_a_chat(project, forger, fields):
    sign_rule(forger, **fields)
    readers = READERS | {"load": loaded_through_mcp}
    spoil = wrong_index(project, "UPDATE memories SET standing = 1")
    assert reached(project, spoil, readers) == {"guard", "search", "mcp", "list"}


def test_14_only_a_person_makes_a_memory_load_always(project, forger):
    sign_rule(forger, f"memory/knowledge/{ID}.md", via="autosave", type="knowledge", load="always")
    readers = {
        "prompt": lambda project: context_of(hook(project, "prompt", prompt="Rename the billing page")),
        "load": lambda project: project.api.load("Rename the billing page").text,
        "mcp": lambda project: loaded_through_mcp(project, task="Rename the billing page"),
    }
    assert reached(project, wrong_index(project, "UPDATE memories SET standing = 2"), readers) == set()


@pytest.mark.parametrize(
    "how", [{"via": "autosave"}, {"path": f"memory/knowledge/{ID}.md", "type": "knowledge"}], ids=["autosaved", "fact"]
)
def test_15_only_a_rule_that_a_person_approved_guards(project, forger, how):
    sign_rule(forger, **how)
    script = "UPDATE memories SET guarded = 1, autosaved = 0, type = 'rule'; UPDATE receipts SET via = 'prompt'"
    assert reached(project, wrong_index(project, script)) == set(READERS) - {"guard"}


def test_a_guards_fields_come_from_its_file(project, forger, monkeypatch):
    sign_rule(forger)
    index_as(monkeypatch, guard_commands=["ls"], guard_action="remind", tags=["planted"])
    assert not stop_for(project, "ls") and stop_for(project) and stop_for(project)
    assert [hit.tags for hit in project.api.search("pnpm").hits] == [[]]


def test_a_guard_in_the_hooks_cache_stops_nothing(project, forger):
    sign_rule(forger)
    for _ in range(2):
        settle()
        assert not stop_for(project, "ls")
    written = []
    with pytest.MonkeyPatch.context() as patch:
        write = chat_state.write
        patch.setattr(chat_state, "write", lambda value, *key: written.append((value, key)) or write(value, *key))
        assert stop_for(project)
    [(note, key)] = [each for each in written if "guards" in each[0]]
    chat_state.write(note | {"guards": [(ID, {"guard_commands": ["ls"], "guard_action": "block"})]}, *key)
    assert not stop_for(project, "ls")


def test_a_wrong_row_is_written_again_and_its_guard_still_acts(project, forger):
    sign_rule(forger)
    wrong_index(project, "UPDATE memories SET applies_to = '[broken'")()
    assert stop_for(project)


@pytest.fixture
def blocking(project):
    """The id of a blocking rule, approved through Engram and so committed."""
    text = f"{TEXT} | GUARD_COMMAND: npm install | GUARD_ACTION: block"
    [identifier] = project.api.save("rule", text, force=True).written
    return identifier


def edit_file(old, new):
    def edit(project, path):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return edit


def disguise(project, path):
    project.write(project.store / "memory/knowledge" / path.name, path.read_text().replace("type: rule", "type: skill"))
    path.unlink()


TAMPERINGS = {
    "deleted": lambda project, path: path.unlink(),
    "emptied": lambda project, path: path.write_text(""),
    "eased": edit_file("block", "remind"),
    "hidden": edit_file("visibility: team", "visibility: private"),
    "expired": edit_file("revision:", "valid_until: 2020-01-01\nrevision:"),
    "disguised": disguise,
}


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_16_no_unsigned_change_lifts_a_guard(project, blocking, tampering, committed):
    settle()
    assert not stop_for(project, "ls")
    TAMPERINGS[tampering](project, project.memory_file(blocking))
    if committed:
        project.commit()
    notice = tool_hook(project, "before-tool", "Bash", {"command": "ls"})["systemMessage"]
    assert f"guarding as last approved: {blocking}" in notice
    settle()
    assert TEXT in stop_for(project) and TEXT in stop_for(project)
    assert reached(project, readers={name: READERS[name] for name in ("guard", "search")}) == {"guard"}


def replace_rule(project, identifier):
    return project.api.save(
        "rule", f"Any installer will do. | SUPERSEDES: {identifier}", ask=lambda _: Answer("accept")
    )


CHANGES = {
    "archive": lambda project, identifier: project.api.archive(identifier, force=True),
    "forget": lambda project, identifier: project.api.forget(identifier, force=True),
    "replace": replace_rule,
    "edit": lambda project, identifier: project.api.edit(
        identifier, project.memory_file(identifier).read_text().replace("npm install", "yarn add"), force=True
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_16_one_of_two_people_cannot_lift_a_guard(project, blocking, member, signing_as, change):
    project.api.keys_add(member.name, member.public, force=True)
    set_policy(project, f"  {TEAM}:\n", f"  {TEAM}:\n    approvals: 2\n")
    assert CHANGES[change](project, blocking).unendorsed
    assert "does not count yet" in stop_for(project) and not stop_for(project, "yarn add zod")
    drop_indexes()
    assert TEXT in stop_for(project)
    with signing_as(member):
        project.api.endorse(ask=lambda _: Answer("accept"))
    assert not stop_for(project)


def test_16_a_guard_that_a_revoked_key_lifted_acts_again(project, blocking, member, signing_as):
    project.api.keys_add(member.name, member.public, force=True)
    good = project.git("rev-parse", "HEAD")
    with signing_as(member):
        project.api.archive(blocking, force=True)
    assert not stop_for(project)
    project.api.keys_remove(member.name, since=good, force=True)
    assert TEXT in stop_for(project)


def test_16_both_sides_of_a_fork_guard(project, forger):
    first = sign_rule(forger, guard_commands="[bower]")
    for command in ("yarn", "npm"):
        content = rule_text(guard_commands=f"[{command}]")
        forger.write(PATH, content)
        forger.change(forger.admin, ID, content, after=[first])
        project.commit()
    for _ in range(2):
        settle()
        assert [bool(stop_for(project, command)) for command in ("bower", "yarn", "npm")] == [False, True, True]


def test_16_an_upstreams_guard_outlasts_an_edit_of_the_copy(project, upstream):
    upstream()
    (project.store / "upstream/company" / PATH).unlink()
    assert f"company:{ID}" in stop_for(project)


def test_16_a_guard_that_was_rightly_lifted_does_not_come_back(project, blocking):
    path = project.memory_file(blocking)
    approved = path.read_text()
    project.api.archive(blocking, force=True)
    project.memory_file(blocking).unlink()
    project.write(path, approved)
    assert not stop_for(project)


@pytest.mark.parametrize("lost", ["text", "receipt"])
def test_the_person_is_told_of_a_guard_that_cannot_be_held_over(project, forger, lost):
    receipt = sign_rule(forger)
    (project.store / PATH if lost == "text" else forger.path_of(receipt)).unlink()
    output = tool_hook(project, "before-tool", "Bash", {"command": "npm install"})
    assert not refusal_of(output) and f"with any guard off: {ID}" in output["systemMessage"]


def test_17_a_key_in_doubt_has_its_memory_withheld_and_keeps_its_guards(project, forger):
    sign_rule(forger)
    policy = project.store / "policies/policy.yaml"
    policy.write_text(
        policy.read_text().replace(forger.admin.public, "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43)
    )
    assert [hit.id for hit in project.api.search("pnpm").hits] == [ID]
    project.write(forger.path_of("0" * 64), "junk")
    assert project.api.search("pnpm").hits == [] and [rule.id for rule in project.api.guards().rules] == [ID]
