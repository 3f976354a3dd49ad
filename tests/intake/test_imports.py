import json
import subprocess
import sys

import pytest
from support.shared import shared_data

from engram import limits
from engram.capture.imports import is_typescript_store, read_import
from engram.errors import Refused


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.fixture
def read(tmp_path):
    return lambda text: read_import(write(tmp_path / "in.jsonl", text)).candidates


def test_a_line_fills_the_fields_and_the_rest_is_metadata(read):
    line = {"ID": 7, "type": "Rule", "text": "Use pnpm.", "tags": "a, b", "depends_on": ["x"], "key": "pm"}
    line |= {"date": "2031-03-09", "confidence": 0.5, "Visibility": "private", "update": "other"}
    [candidate] = read("\ufeff\r\n" + json.dumps(line) + "\r\n\r\n")
    assert (candidate.id, candidate.type, candidate.text, candidate.key) == ("7", "rule", "Use pnpm.", "pm")
    assert (candidate.tags, candidate.depends_on, candidate.update) == (("a", "b"), ("x",), "")
    assert (candidate.origin, candidate.line) == ("in.jsonl", 2)
    dates = {"created": "2031-03-09", "updated": "2031-03-09"}
    assert candidate.metadata == {**dates, "confidence": 0.5, "visibility": "private", "update": "other"}


def test_id_and_type_may_be_absent(read):
    found = read('{"text": "Never push to main."}\n{"text": "The API listens on port 8100."}')
    assert [(item.id, item.type) for item in found] == [("", "rule"), ("", "knowledge")]


@pytest.mark.parametrize(
    "written",
    ["2031/3/19", "2031-03-19T10:00:00Z", "19.03.2031", "3/19/2031", "19 Mar 2031", "March 19, 2031"],
)
def test_other_spellings_of_a_date(read, written):
    assert read(json.dumps({"text": "x", "date": written}))[0].metadata["created"] == "2031-03-19"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "x",}', "not valid JSON"),
        ('[{"text": "x"}]', "not a JSON object"),
        ('{"text": "x", "text": "y"}', "`text` appears twice"),
        ('{"text": "x", "Text": "y"}', "`text` appears twice"),
        ('{"id": "A", "text": "x"}', "also on line 1"),
        ('{"content": "x"}', "no `text`"),
        ('{"text": ["x"]}', "must be text"),
        ('{"text": "x", "tags": [3.10]}', "must be text"),
        ('{"text": "x", "type": "poem"}', "Use rule, skill or knowledge"),
        ('{"text": "x", "date": "01/02/2031"}', "day-first or month-first"),
        ('{"text": "x", "date": "2031-02-30"}', "not a date"),
        ('{"text": "x", "n": NaN}', "not a number"),
        ('{"text": "\\ud83d"}', "half a character"),
        pytest.param('{"text": "x", "n": ' + "[" * 20 + "]" * 20 + "}", "nested deeper", id="deep"),
        pytest.param("[" * 100_000, "nested too deeply", id="very deep"),
        pytest.param(json.dumps({"text": "x" * (limits.MEMORY_BYTES + 1)}), "256 KB", id="large"),
    ],
)
def test_a_bad_line_is_refused_with_its_place(read, line, cause):
    with pytest.raises(Refused, match=rf"in\.jsonl, line 2: .*{cause}"):
        read('{"id": "a", "text": "fine"}\n' + line)


def test_limits_and_encoding(read, monkeypatch):
    with pytest.raises(Refused, match="not UTF-8"):
        read('{"text": "x"}'.encode("utf-16"))
    with pytest.raises(Refused, match="more than 100,000"):
        read("{}\n" * (limits.BATCH_CANDIDATES + 1))
    monkeypatch.setattr(limits, "BATCH_FILE_BYTES", 1024)
    with pytest.raises(Refused, match="limit of 1 KB"):
        read(" " * 1025)


def old_memory(id, header="", body="## Content\n\n- Never log tokens.\n"):
    return f"---\nid: {id}\ntype: rule\n{header}---\n\n# A title\n\n{body}"


@pytest.fixture
def old_store(tmp_path):
    return tmp_path / ".agents" / ".engram"


def test_schema_v1_loses_only_its_boilerplate(old_store, tmp_path):
    body = (
        "## Context\n\nApproved from a human/agent conversation on 2031-03-09; content is durable.\n\n"
        "## Content\n\n- Never log tokens.\n\n## Rule Variants\n\n"
        "### Light\n\n- Consider this rule when the task context matches: Never log tokens.\n\n"
        "### Balanced\n\n- Never log tokens.\n\n### Strict\n\n- Fail the build on a logged token.\n\n"
        "## Example\n\nUse this memory when a future task touches: log.\n"
    )
    header = "author: author@example.com\nsource: manual\ndepth: 0\nvalid_until: null\nscope: workspace\n"
    write(old_store / "rules/a.md", old_memory("a", header, body))
    assert is_typescript_store(tmp_path) and is_typescript_store(old_store)
    [candidate] = read_import(tmp_path).candidates
    assert candidate.text == "Never log tokens.\n\nStrict wording:\n\nFail the build on a logged token."
    assert (candidate.id, candidate.title, candidate.level) == ("a", "A title", "base")
    assert (candidate.context, candidate.source, candidate.origin) == ("", "", "rules/a.md")
    assert candidate.metadata == {"author_email": "author@example.com", "imported_source": "manual"}
    assert candidate.support == ("- Never log tokens.",)


def test_schema_v3_keeps_its_links_evidence_and_origin(old_store):
    header = (
        "schema_version: 3\ndepends_on: [b]\ntags: [task_type:api, no]\ntriggers: [logs]\n"
        "evidence_refs: [tr_1, tr_gone]\nsource_files: [x.md]\nsource_hashes: [sha256:0]\n"
        "visibility: public\n"
    )
    body = "## Content\n\n```\n## Origin\n```\n\n## Origin\n\nA leak.\n"
    write(old_store / "rules/a.md", old_memory("a", header, body))
    write(old_store / "traces/tr_1.jsonl", '{"traceId": "tr_1", "text": "Seen.", "sensitivity": "private"}')
    found = read_import(old_store)
    [candidate] = found.candidates
    assert (candidate.text, candidate.context) == ("```\n## Origin\n```", "A leak.")
    assert (candidate.depends_on, candidate.tags) == (("b",), ("task_type:api", "no"))
    assert candidate.metadata == {"triggers": ["logs"], "evidence_refs": ["tr_1"]}
    assert found.traces == {"tr_1": "Seen."}
    assert "tr_gone" in found.notices[0] and "marked private" in found.notices[1]


@pytest.mark.parametrize("mark", ["scope: global", "Visibility: Private", "sensitivity: private"])
def test_what_was_private_stays_private(old_store, mark):
    write(old_store / "rules/a.md", old_memory("a", mark + "\n"))
    [candidate] = read_import(old_store).candidates
    assert (candidate.scope, candidate.metadata) == ("global", {"visibility": "private"})


def test_the_archive_comes_along_and_yields_a_shared_id(old_store):
    write(old_store / "rules/a.md", old_memory("a"))
    banner = "<!-- Archived by Engram -->\n<!-- Reason: Retired -->\n\n"
    write(old_store / "archive/2031-03-09/rules/a.md", banner + old_memory("a"))
    found = read_import(old_store)
    assert [candidate.id for candidate in found.candidates] == ["a", ""]
    assert found.candidates[1].metadata == {"lifecycle": "archived", "archive_reason": "Retired"}
    assert "gets a new id" in found.notices[0]


def test_the_real_store():
    store = shared_data("typescript-store")
    found = read_import(store)
    files = [path for path in store.rglob("*.md") if path.parent.name != "inbox"]
    assert {candidate.id for candidate in found.candidates} == {path.stem for path in files}
    assert not any("wording" in item.text or "Variants" in item.text for item in found.candidates)
    assert not any(item.title.startswith(("Skill:", "Knowledge:")) for item in found.candidates)
    cited = {ref for item in found.candidates for ref in item.metadata.get("evidence_refs", ())}
    assert cited and cited == set(found.traces)


def test_a_folder_of_notes(tmp_path):
    header = "\ufeff---\r\ntags: [db]\r\ntype: meeting\r\nsource: wiki\r\ndate: 2031-03-09\r\n---\r\n"
    write(tmp_path / "a.md", header + "# Backups\r\n\r\nThey run nightly.\r\n\r\n## Where\r\nOff site.\r\n")
    write(tmp_path / "rules/Main branch.MD", "Never push to main.")
    write(tmp_path / ".trash/old.md", "Gone.")
    assert not is_typescript_store(tmp_path)
    first, second = read_import(tmp_path).candidates
    assert (first.title, first.tags) == ("Backups", ("db",))
    assert first.text == "They run nightly.\n\n## Where\nOff site."
    dates = {"created": "2031-03-09", "updated": "2031-03-09"}
    assert first.metadata == {**dates, "imported_type": "meeting", "imported_source": "wiki"}
    assert (second.title, second.type, second.origin) == ("Main branch", "rule", "rules/Main branch.MD")


def test_one_bad_file_never_hides_the_rest(tmp_path):
    folder = tmp_path / "notes"
    bad = {"e.md": "", "m.md": "---\ntitle: x\n", "n.md": b"\xff", "o.md": "---\ntags: [a\n---\nx"}
    for name, text in {"a.md": "First.", **bad, "z.md": "Last."}.items():
        write(folder / name, text)
    (folder / "p.md").symlink_to(write(tmp_path / "outside.md", "Not a note."))
    found = read_import(folder)
    assert [candidate.text for candidate in found.candidates] == ["First.", "Last."]
    assert all(name in notice for name, notice in zip([*bad, "p.md"], found.notices, strict=True))


def test_nothing_to_import_is_refused(tmp_path):
    with pytest.raises(Refused, match="no Markdown files"):
        read_import(tmp_path)
    with pytest.raises(Refused, match=r"Cannot read .*gone"):
        read_import(tmp_path / "gone")


def test_asking_about_a_folder_loads_no_parser():
    script = "import sys, engram.capture.imports; sys.exit(bool({'yaml', 'markdown_it'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_endings_never_hide_a_private_mark(tmp_path, ending):
    write(tmp_path / "a.md", ending.join(["---", "private: true", "---", "I work late."]))
    [candidate] = read_import(tmp_path).candidates
    assert (candidate.text, candidate.metadata) == ("I work late.", {"visibility": "private"})
