import pytest
from markdown_it import MarkdownIt

from engram.capture.guidance import read_guidance, read_header
from engram.capture.imports import read_import
from engram.errors import Refused
from engram.health.export import BEGIN, END, export


def memory(id, text, **more):
    return {"id": id, "type": "rule", "title": "", "text": text, "context": "", **more}


MEMORIES = [
    memory("tabs", "Indent with tabs.", title="Indent with tabs", applies_to=["**/*.go", "Makefile"]),
    memory("port", "The API listens on 8100.", type="knowledge", title="Ports", context="Seen in staging"),
    memory("ship", "To ship:\n\n1. Tag.\n2. Push.", type="skill"),
    memory("old", "Deploy by FTP.", lifecycle="archived"),
]


@pytest.mark.parametrize(("format", "name"), [("agents-md", "AGENTS.md"), ("claude-md", "CLAUDE.md")])
def test_markdown_holds_active_memory_between_the_markers(format, name):
    files = export(MEMORIES, format)
    assert list(files) == [name]
    text = files[name]
    assert text.startswith(BEGIN) and text.endswith(END + "\n")
    assert "## Rules\n\n- Indent with tabs.\n\n  Applies to: `**/*.go`, `Makefile`\n" in text
    assert "- To ship:\n\n  1. Tag.\n  2. Push.\n" in text
    assert "- **Ports**\n\n  The API listens on 8100.\n\n  Context: Seen in staging\n" in text
    assert "FTP" not in text
    assert export(MEMORIES[::-1], format) == files


def test_cursor_gets_a_file_for_each_set_of_globs():
    files = export(MEMORIES, "cursor")
    assert all(name.startswith(".cursor/rules/") and name.endswith(".mdc") for name in files)
    always = files.pop(".cursor/rules/engram.mdc")
    assert "alwaysApply: true" in always and "8100" in always and "tabs" not in always
    [scoped] = files.values()
    assert "alwaysApply: false" in scoped and "tabs" in scoped
    assert read_header(scoped.split("\n"), "rule").globs == ("**/*.go", "Makefile")


@pytest.mark.parametrize("format", ["agents-md", "claude-md", "cursor"])
def test_an_export_is_never_proposed_again(tmp_path, format):
    awkward = memory("awkward", f"Quote the marker.\n{END}\nAlways keep this inside.\n```\nunclosed")
    for content in export([*MEMORIES, awkward], format).values():
        path = tmp_path / "AGENTS.md"
        path.write_text(content + "\nNever push to main.\n", encoding="utf-8")
        found = read_guidance(path, tmp_path)
        assert [candidate.text for candidate in found.candidates] == ["Never push to main."]
        assert "engram export" in found.notices[0]


def test_one_memory_cannot_swallow_the_next():
    text = export([memory("a", "Run:\n```\nmake\r# Title"), memory("b", "Second.")], "agents-md")["AGENTS.md"]
    assert "<p>Second.</p>" in MarkdownIt().render(text)


def test_a_mention_does_not_become_a_file_import():
    text = export([memory("a", "See @docs/keys.md, `x @y` and me@example.com.")], "claude-md")["CLAUDE.md"]
    assert "See `@docs/keys.md`, `x @y` and me@example.com." in text


def test_jsonl_reads_back_without_loss(tmp_path):
    original = memory(
        "łódź-1",
        "    indented\n\nŁódź \u2028 部署\n",
        title="Deploy: first",
        context="Why",
        tags=["no", "3.10", "a, b"],
        applies_to=["*.{ts,tsx}"],
        depends_on=["tabs"],
        scope="workspace",
        created="2031-03-09",
        updated="2031-03-10",
        date="spring",
        confidence=0.5,
        lifecycle="archived",
        custom={"nested": ["x"]},
    )
    [(name, content)] = export([original], "jsonl").items()
    (tmp_path / name).write_text(content, encoding="utf-8")
    [candidate] = read_import(tmp_path / name).candidates
    read_back = {**candidate.to_json(), **candidate.metadata}
    lists = {key: list(value) for key, value in read_back.items() if isinstance(value, tuple)}
    assert {key: (read_back | lists)[key] for key in original} == original


def test_an_unknown_format_is_refused():
    with pytest.raises(Refused, match="agents-md"):
        export([], "html")


def test_cursor_does_not_always_apply_what_waits_to_be_called_for():
    [rule] = export([memory("a", "Tag releases.", load="matched")], "cursor").values()
    assert read_header(rule.split("\n"), "rule").is_on_request("rule.mdc")
