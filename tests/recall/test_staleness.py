"""Memory that the project has outgrown is marked when it is served, with the reason."""

import shutil

import pytest
from support.corpus import ids, imported

from engram.formats.layout import trace_path
from engram.formats.trace import make_trace
from engram.recall.project_files import CheckedOutFiles, GuidanceText
from engram.recall.staleness import StaleKind, Staleness, broken_anchors, broken_between
from engram.recall.view import Stores

GUIDANCE = "# Rules\n\n- Install with pnpm, and\n  never with npm.\n- Indent with tabs.\n\nShip on Mondays.\n"
PNPM = GuidanceText(GUIDANCE).hash_of([(2, 4)])


def kinds(project):
    found = Staleness(Stores(project.path).view(), thorough=True).of_all()
    return {entry.id: [(stale.kind, stale.subject) for stale in reasons] for entry, reasons in found}


@pytest.mark.parametrize(
    ("text", "is_held"),
    [
        ("\ufeff" + GUIDANCE.replace("\n", "\r\n"), True),
        ("Ship on Mondays.\n\n## Tools\n1.  Install  with pnpm, and never with npm.", True),
        ("* Install with\n  pnpm, and never\n  with npm.\n* More.", True),
        (GUIDANCE.replace("pnpm", "yarn"), False),
        (GUIDANCE.replace("npm.\n", "npm.\n  Except on Windows.\n"), False),
        (GUIDANCE.replace("- Install", "- Do not\n  Install"), False),
        (f"<!--\n{GUIDANCE}\n-->", False),
        ("", False),
    ],
)
def test_a_passage_is_found_again_only_if_its_words_are_unchanged(text, is_held):
    assert GuidanceText(text).holds(PNPM) == is_held


def test_a_passage_of_several_runs_needs_each():
    both = GuidanceText(GUIDANCE).hash_of([(0, 1), (4, 5)])
    assert GuidanceText("# Rules\n- Other.\n- Indent with tabs.").holds(both)
    assert not GuidanceText("# Never\n- Indent with tabs.").holds(both)
    assert GuidanceText(GUIDANCE).hash_of([(1, 2)]) == "" and not GuidanceText(GUIDANCE).holds("")


def test_a_broken_anchor_is_named(project):
    project.write("db/pool.py", "SIZE = 10\n")
    project.commit()
    api = imported(
        project,
        size={"text": "The pool holds ten.", "anchors": ["db/pool.py::SIZE = 10"]},
        place={"text": "The pool has a folder.", "anchors": ["db"]},
    )
    project.write("db/pool.py", "# Tuned.\r\nSIZE=10\r\n")
    assert api.stale() == []
    project.write("db/pool.py", "SIZE = 20\n")
    assert "STALE: db/pool.py no longer holds `SIZE = 10`" in api.load("pool").text
    project.git("mv", "db", "storage")
    assert kinds(project) == {
        "place": [(StaleKind.ANCHOR_PATH, "db")],
        "size": [(StaleKind.ANCHOR_PATH, "db/pool.py::SIZE = 10")],
    }
    assert [hit.staleness_signal for hit in api.search("pool", at="HEAD").hits] == [None, None]


def test_an_anchor_never_reads_outside_the_project(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "notes").write_text("marker")
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "folder").symlink_to(tmp_path / "outside")
    (tmp_path / "project" / "file").symlink_to(tmp_path / "outside" / "notes")
    files = CheckedOutFiles(str(tmp_path / "project"))
    for path in ("folder/notes", "file", "../outside/notes", str(tmp_path / "outside" / "notes")):
        right, wrong = (broken_anchors({"anchors": [f"{path}::{text}"]}, files) for text in ("marker", "other"))
        assert [stale.words for stale in right] == [stale.words for stale in wrong]
        assert files.read(path) is None and files.read_guidance(path) is None


def test_a_scope_is_stale_only_if_it_once_matched(project):
    project.write("api/main.py", "")
    project.write("old/gone.py", "")
    project.commit()
    project.git("rm", "-rq", "old")
    project.commit()
    scopes = {"moved": ["api/**"], "future": ["web/**"], "past": ["old/**"], "kinds": ["*.py", "*.pyi"]}
    api = imported(project, **{name: {"text": f"Zebras {name}.", "applies_to": scopes[name]} for name in scopes})
    assert kinds(project) == {}
    project.git("mv", "api", "server")
    assert kinds(project) == {"moved": [(StaleKind.SCOPE, "api/**")]}
    project.commit()
    assert "STALE: api/** no longer matches any file" in api.load("zebras").text
    [cache] = project.person.home.rglob("*-scopes")
    for damage in ("{}", "[" * 100_000):
        cache.write_text(damage)
        assert list(kinds(project)) == ["moved"]
    api.confirm("moved", force=True)
    assert kinds(project) == {}


def test_files_left_out_of_a_sparse_checkout_are_not_gone(project):
    project.write("db/pool.py", "SIZE = 10\n")
    project.commit()
    imported(project, size={"text": "The pool holds ten.", "anchors": ["db/pool.py::10"], "applies_to": ["db/**"]})
    project.git("sparse-checkout", "set", ".agents")
    assert not (project.path / "db").exists() and kinds(project) == {}


def test_a_rule_deleted_from_its_file_is_not_offered_unless_it_guards(project):
    project.write("CLAUDE.md", GUIDANCE)
    project.commit()
    follows = {"type": "rule", "follows": f"CLAUDE.md#{PNPM}"}
    api = imported(
        project,
        plain={"text": "Install with pnpm.", **follows},
        guard={"text": "Never install with npm.", "guard_commands": ["npm install"], **follows},
    )
    assert sorted(ids(api.load())) == ["guard", "plain"] and api.stale() == []
    project.write("CLAUDE.md", "Ship on Mondays.\n")
    for loaded in (api.load(), api.load("install with pnpm or npm", moment="prompt")):
        assert (ids(loaded), loaded.omitted) == (["guard"], 0) and "CLAUDE.md no longer says this" in loaded.text
    assert api.search("pnpm").hits[0].staleness_signal
    assert kinds(project)["plain"] == [(StaleKind.PASSAGE, "CLAUDE.md")]


def test_guidance_imported_without_follows_is_served_and_marked(project):
    project.write("CLAUDE.md", GUIDANCE)
    trace = make_trace("- Install with pnpm, and\n  never with npm.", "CLAUDE.md", "workspace", "guidance")
    api = imported(project, other="Zebras cross at noon.")
    store = project.memory_file("other").parents[2]
    (store / trace_path(trace.id)).parent.mkdir(exist_ok=True)
    (store / trace_path(trace.id)).write_text(trace.content)
    entry = Stores(project.path).view().get("other")
    entry = entry._replace(fields={**entry.fields, "evidence_refs": [trace.id]})

    def reasons(entry):
        staleness = Staleness(Stores(project.path).view())
        assert not staleness.is_switched_off(entry)
        return [stale.kind for stale in staleness.of(entry)]

    assert reasons(entry) == []
    project.write("CLAUDE.md", GUIDANCE.replace("npm.", "yarn."))
    assert reasons(entry) == [StaleKind.IMPORTED_PASSAGE]
    assert reasons(entry._replace(fields={**entry.fields, "revision": 2})) == [] and api.stale() == []


def test_what_a_change_breaks_is_told_from_two_trees(tmp_path):
    for path, text in {"api/main.py": "PORT = 80", "CLAUDE.md": GUIDANCE}.items():
        (tmp_path / "before" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "before" / path).write_text(text)
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    before, after = (CheckedOutFiles(str(tmp_path / name)) for name in ("before", "after"))
    fields = {
        "anchors": ["api/main.py", "never.py"],
        "applies_to": ["api/**", "web/**"],
        "follows": f"CLAUDE.md#{PNPM}",
    }
    assert broken_between(fields, before, after) == []
    (tmp_path / "after" / "api").rename(tmp_path / "after" / "server")
    (tmp_path / "after" / "CLAUDE.md").write_text("")
    assert [stale.subject for stale in broken_between(fields, before, after)] == ["api/main.py", "api/**", "CLAUDE.md"]
