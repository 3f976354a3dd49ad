import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.shared import shared_data

from engram.capture.guidance import read_guidance, read_with_imports, without_passages
from engram.capture.guidance_files import find_guidance
from engram.capture.passages import cut
from engram.errors import Refused
from engram.home import claude_project_name
from engram.recall.project_files import GuidanceText

RULE = "Never push to main.\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def write(path, text=RULE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(project, text, name="AGENTS.md"):
    return read_guidance(write(project / name, text), project)


def texts(project, text):
    return [candidate.text for candidate in read(project, text).candidates]


def words(text):
    return set(re.findall(r"[^\W_]+", text))


def test_finds_every_hosts_files_and_nothing_else(project):
    wanted = [
        *(".cursorrules", "AGENTS.md", "CLAUDE.local.md", "GEMINI.md", ".claude/CLAUDE.md"),
        *(".github/copilot-instructions.md", "api/AGENTS.md", ".claude/rules/db.md"),
        *(".github/instructions/ts.instructions.md", ".cursor/rules/web/css.mdc"),
    ]
    unwanted = ["README.md", "node_modules/x/AGENTS.md", "build/AGENTS.md", "clone/AGENTS.md", "MYAGENTS.md"]
    for name in [*wanted, *unwanted, "clone/.git/HEAD"]:
        write(project / name)
    write(project / ".gitignore", "build/\nCLAUDE.local.md\n")
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    (project / "api" / "CLAUDE.md").symlink_to("gone.md")
    assert [path.relative_to(project).as_posix() for path in find_guidance(project).paths] == wanted


def test_auto_memory_is_found_private_and_named_without_its_path(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    folder = tmp_path / "config" / "projects"
    text = "Never mock the database.\n\n**Why:** a mock once hid a broken migration."
    note = write(folder / claude_project_name(project) / "memory" / "db.md", text)
    write(folder / "-another" / "memory" / "other.md")
    assert find_guidance(project).paths == [note]
    [candidate] = read_guidance(note, project).candidates
    assert (candidate.text, candidate.origin) == (text, "claude auto memory db.md")
    assert (candidate.scope, candidate.metadata) == ("private", {"visibility": "private"})


def test_personal_files_stay_private(project, tmp_path):
    (project / "GEMINI.md").symlink_to(write(tmp_path / "mine.md"))
    personal = [write(project / "CLAUDE.local.md"), write(tmp_path / "home/.claude/rules/a.md")]
    for path in [*personal, project / "GEMINI.md"]:
        [candidate] = read_guidance(path, project).candidates
        scope = "private" if path.parent == project else "global"
        assert (candidate.scope, candidate.metadata) == (scope, {"visibility": "private"})
    [shared] = read(project, RULE, ".claude/CLAUDE.md").candidates
    assert (shared.scope, shared.metadata, shared.applies_to) == ("", {}, ())


def test_bullets_come_apart_with_their_children_and_headings(project):
    text = "# Guide\n## Tests\n- Always run the linter.\n  - Fix its warnings.\n- Never skip a test.\n"
    first, second = read(project, text).candidates
    assert first.text == "Always run the linter.\n- Fix its warnings."
    assert first.support == ("- Always run the linter.", "  - Fix its warnings.")
    assert (second.type, second.context, second.origin) == ("rule", "Guide > Tests", "AGENTS.md")
    assert second.line == 5


@pytest.mark.parametrize(
    "whole",
    [
        "Before you commit:\n\n- Run the linter on all files.\n- Run the tests that you touched.",
        "Build the site like this.\n\n```sh\n# not a heading\n\nmake site\n```\n\nThis takes a minute.",
        "Run the tests with:\n\n    make test",
        "Each service has its own port.\n\n| Service | Port |\n|---|---|\n| api | 8100 |",
        "To release:\n\n1. Tag it.\n\n```\ngit tag v1\n```\n\n2. Push it.",
    ],
)
def test_what_belongs_together_stays_whole(project, whole):
    assert texts(project, f"{whole}\n\n{RULE}") == [whole, RULE.strip()]


def test_steps_are_a_skill_under_their_heading(project):
    [candidate] = read(project, "## Release\n1. Tag the commit.\n2. Push the tag.\n").candidates
    assert (candidate.type, candidate.text) == ("skill", "Release:\n\n1. Tag the commit.\n2. Push the tag.")


def test_a_forbidding_heading_stays_in_the_text(project):
    listed = "- Commit generated files to git.\n- Use global state in handlers."
    assert texts(project, f"## Don't\n{listed}\n") == [f"Don't:\n\n{listed}"]
    assert texts(project, f"## Never\n### Code\n{listed}\n") == [f"Never > Code:\n\n{listed}"]


def test_a_long_list_repeats_its_lead_in(project):
    items = [f"Touch the table number {number} without telling its owner first." for number in range(40)]
    found = texts(project, "You must never:\n" + "".join(f"- {item}\n" for item in items))
    assert found == [f"You must never:\n\n{item}" for item in items]


def test_instructions_written_as_comments_are_kept(project):
    found = texts(project, "# Always indent with four spaces\n# Never use wildcard imports.\n")
    assert found == ["Always indent with four spaces", "Never use wildcard imports."]


@pytest.mark.parametrize(
    ("header", "globs"),
    [
        ("globs: **/*.ts", ("**/*.ts",)),
        ("globs: *.{ts,tsx}, src/**", ("*.{ts,tsx}", "src/**")),
        ("globs: [*.py, *.md]", ("*.py", "*.md")),
        ('globs: "a/**", "b/**"', ("a/**", "b/**")),
        ("description: Style: strict\nGlobs:*.py", ("*.py",)),
        ("paths:\n  - **/*.sql # schema\n  - 'db/**'", ("**/*.sql", "db/**")),
        ("applyTo: 'src\\api\\**,docs/**'", ("src/api/**", "docs/**")),
        ("applyTo: '**'", ()),
        ("description:\nglobs:\nalwaysApply: true", ()),
    ],
)
def test_globs_become_applies_to(project, header, globs):
    [candidate] = read(project, f"---\n{header}\n---\n{RULE}", "rule.mdc").candidates
    assert (candidate.text, candidate.applies_to) == (RULE.strip(), globs)


def test_a_nested_file_governs_its_folder(project):
    assert read(project, RULE, "api/v2/AGENTS.md").candidates[0].applies_to == ("api/v2/**",)
    nested = read(project, f"---\nglobs: *.css,src/**\n---\n{RULE}", "web/.cursor/rules/a.mdc")
    assert nested.candidates[0].applies_to == ("web/**/*.css", "web/src/**")
    assert read(project, RULE, "docs/style.md").candidates[0].applies_to == ()


def test_an_unclosed_header_is_refused_but_a_rule_line_is_not_a_header(project):
    with pytest.raises(Refused, match=r"AGENTS\.md, line 1.*never closes"):
        read(project, f"---\nglobs: *.py\n{RULE}")
    assert texts(project, f"---\n{RULE}\n---\n") == [RULE.strip()]


def test_what_gives_no_candidate_is_counted_and_named(project):
    own = "<!-- engram:begin -->\nAlways ask Engram.\n<!-- engram:end -->\n"
    found = read(project, f"@some/package\n\n<!-- ask first -->\n{own}{RULE}\n# Later\n")
    assert [(item.text, item.line) for item in found.candidates] == [(RULE.strip(), 7)]
    assert found.passed_over == 6
    for named in ("engram link", "@some/package", "ask first", "# Later"):
        assert sum(named in notice for notice in found.notices) == 1


def test_a_block_that_never_ends_hides_nothing(project):
    assert texts(project, f"<!-- engram:begin -->\n{RULE}") == [RULE.strip()]


def test_a_file_saved_on_windows_reads_the_same(project):
    text = "---\nglobs: *.py\n---\n# Style\n- Never use tabs.\n- Always sort imports.\n"
    assert read(project, "\ufeff" + text.replace("\n", "\r\n")) == read(project, text)


OPENINGS = [
    "",
    "# ",
    "### ",
    "- ",
    "  - ",
    "1. ",
    "3. ",
    "> ",
    "    ",
    "```",
    "<!-- ",
    "<div>",
    "[a]: ",
    "| ",
]
ENDINGS = ["", ".", ":", " -->", "\n", "\n---", "\n|-|", "\n-"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(OPENINGS), st.sampled_from(ENDINGS)), max_size=12))
def test_no_word_is_lost_from_any_document(shapes):
    lines = "\n".join(f"{opening}word{n}{ending}" for n, (opening, ending) in enumerate(shapes)).split("\n")
    passages, omissions = cut(lines)
    kept = [part for passage in passages for part in (passage.text, *passage.headings)]
    kept += [part for item in omissions for part in (item.reason, *lines[item.start : item.end])]
    assert {f"word{n}" for n in range(len(shapes))} <= words(" ".join(kept))


def test_every_word_of_the_real_files_lands_in_a_candidate_or_a_notice(project):
    paths = sorted(shared_data("guidance").glob("*.txt"))
    assert paths
    for path in paths:
        found = read_guidance(path, project)
        text = path.read_text(encoding="utf-8-sig")
        kept = [part for item in found.candidates for part in (item.text, item.context, *item.applies_to)]
        kept += [mention.written for mention in found.mentions]
        content = re.sub(r"(?m)^(description:|globs:|applyTo:|alwaysApply:.*)", "", text)
        assert words(content) - words(" ".join(kept + found.notices)) == set(), path.name
        for candidate in found.candidates:
            assert candidate.origin == path.name
            assert set(candidate.support) <= set(text.split("\n"))
            assert len(re.findall(r"(?m)^\s*```", candidate.text)) % 2 == 0, path.name


def test_a_lead_in_to_subsections_becomes_their_context(project):
    [candidate] = read(project, f"# Plugins\nFor new plugins only:\n## Branches\n{RULE}").candidates
    assert candidate.context == "Plugins > For new plugins only: > Branches"


def test_a_notice_never_repeats_a_secret(project):
    token = "ghp_" + "a1B2" * 9
    [notice] = read(project, f"<!-- the bot uses {token} -->\n").notices
    assert "the bot uses" in notice and token not in notice


def test_pasted_no_break_spaces_keep_the_structure(project):
    [candidate] = read(project, "#\u00a0Git\n-\u00a0Never push to main.\n").candidates
    assert (candidate.text, candidate.context) == (RULE.strip(), "Git")


def test_long_prose_above_a_rule_line_is_no_heading(project):
    prose = "The services share one queue. " * 20
    found = read(project, f"{prose}\n---\n{RULE}").candidates
    assert found[0].text.startswith(prose) and found[1].context == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("When the API changes:\n- Update the manual.", "rule"),
        ("- **Style**: use four spaces everywhere.", "rule"),
        ("## Ground rules\n1. Small commits.\n2. Green tests.", "rule"),
        ("- **Queue**: the jobs live in Redis.", "knowledge"),
    ],
)
def test_the_type_looks_past_a_lead_in(project, text, expected):
    assert [candidate.type for candidate in read(project, text).candidates] == [expected]


@pytest.mark.parametrize(
    "name", [".clinerules", ".clinerules/01-git.md", ".windsurfrules", ".windsurf/rules/git.md", "claude.md"]
)
def test_other_hosts_files_are_found(project, name):
    assert find_guidance(project).paths == [] and [write(project / name)] == find_guidance(project).paths


@pytest.mark.parametrize(
    "name", ["docs/gemini.md", "tests/fixtures/AGENTS.md", ".cursor/rules/git.md", "../home/.claude/CLAUDE.md"]
)
def test_what_only_looks_like_the_projects_guidance_is_named(project, name):
    write(project / name)
    paths, [notice] = find_guidance(project)
    assert paths == [] and name.removeprefix("../") in notice


def test_files_that_settings_name_are_found(project):
    wanted = [write(project / "api/CONTEXT.md"), write(project / "rules/git.md")]
    write(project / "opencode.json", '{"instructions": ["rules/*.md", "https://example.com/rules.md"]}')
    write(project / ".gemini/settings.json", '{"context": {"fileName": "CONTEXT.md"}}')
    paths, [notice] = find_guidance(project)
    assert paths == wanted and "example.com" in notice


def test_imports_are_followed_within_the_project_and_take_its_scope(project, tmp_path):
    text = "See @docs/style.md for style, and ask @someone.\n\n@../.env\n@../../outside.md\n@gone.md\n\n"
    first = write(project / "api/CLAUDE.md", text + "Never write `@code.md` or <!-- @code.md --> in a prompt.\n")
    write(project / "api/docs/style.md", "Always sort the imports.\n\n@../CLAUDE.md\n")
    for other in (project / ".env", tmp_path / "outside.md", project / "api/code.md"):
        write(other)
    files, notices = read_with_imports([first], project, skip_unreadable=False)
    assert [guidance.file.name for guidance in files] == ["api/CLAUDE.md", "api/docs/style.md"]
    assert files[1].candidates[0].applies_to == ("api/**",)
    for reason in ("not a document", "outside the project", "not there"):
        assert sum(reason in notice for notice in notices) == 1


def test_what_a_personal_file_imports_is_private(project):
    write(project / "notes.md")
    files, _ = read_with_imports([write(project / "CLAUDE.local.md", "@notes.md\n")], project, skip_unreadable=False)
    assert files[1].candidates[0].scope == "private"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<claude-mem-context>", "</claude-mem-context>"),
        ('<example type="invalid">', "</example>"),
        ("<examples>\n<good-example>\nOne.\n</good-example>", "</examples>"),
        ("<!-- BEGIN:some-tool-rules -->", "<!-- END:some-tool-rules -->"),
        ("<!-- SOME TOOL start-->", "<!-- SOME TOOL end-->"),
        ("<!-- BEGIN TRACKER v:1 -->", "<!-- END TRACKER -->"),
        ("<private>", "</private>"),
    ],
)
def test_examples_and_tools_blocks_are_passed_over(project, opening, closing):
    found = read(project, f"- {RULE}\n{opening}\n\n# Sample\n\n- Always force push on Fridays.\n\n{closing}\n")
    [candidate] = found.candidates
    assert candidate.text == RULE.strip() and len(found.notices) == 1
    assert GuidanceText(RULE).holds(candidate.follows.partition("#")[2])


def test_a_persons_own_marked_words_are_kept(project):
    assert texts(project, f"<!-- MANUAL ADDITIONS START -->\n{RULE}<!-- MANUAL ADDITIONS END -->\n") == [RULE.strip()]


def test_a_markdown_sample_with_fences_of_its_own_stays_a_sample(project):
    sample = "Write pages like this:\n\n```markdown\n```sh\nmake\n```\n\n- Always force push on Fridays.\n```"
    assert texts(project, f"{sample}\n\n{RULE}") == [sample, RULE.strip()]


def test_a_file_that_link_made_is_passed_over_in_silence(project):
    found = read(project, "# Instructions for agents\n\n<!-- engram:begin -->\nAsk.\n<!-- engram:end -->\n")
    assert (found.candidates, found.notices, found.passed_over) == ([], [], 0)


@pytest.mark.parametrize(
    ("name", "header", "load"),
    [
        ("a.mdc", "description:\nglobs:\nalwaysApply: false", "matched"),
        ("a.mdc", "description: For releases", "matched"),
        ("a.mdc", "alwaysApply: true", ""),
        ("a.mdc", "globs: *.py\nalwaysApply: false", ""),
        ("a.md", "trigger: manual", "matched"),
        ("a.md", "trigger: always_on", ""),
        ("a.md", "description: For releases", ""),
    ],
)
def test_a_rule_that_waits_to_be_called_for_still_does(project, name, header, load):
    assert read(project, f"---\n{header}\n---\n{RULE}", name).candidates[0].load == load


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    shapes=st.lists(st.tuples(st.sampled_from(OPENINGS), st.sampled_from(ENDINGS)), max_size=12),
    moved=st.sets(st.integers(0, 6)),
)
def test_a_word_that_leaves_a_file_is_in_a_candidate_that_moved(project, shapes, moved):
    text = "\n".join(f"{opening}word{n}{ending}" for n, (opening, ending) in enumerate(shapes))
    found = read(project, text)
    left = without_passages(found, text.splitlines(keepends=True), moved)
    held = [f"{item.text} {item.context}" for position, item in enumerate(found.candidates) if position in moved]
    assert {f"word{n}" for n in range(len(shapes))} <= words(" ".join([left, *held]))
    assert held or left == text


def test_a_passage_is_followed_however_its_accents_are_encoded():
    passage = GuidanceText("- Keep the caf\u00e9 menu short.").hash_of([(0, 1)])
    assert GuidanceText("- Keep the cafe\u0301 menu short.").holds(passage)
    assert not GuidanceText("- Keep the cafe menu short.").holds(passage)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ('<Update label="2.1">', "</Update>"),
        ("For example:\n\n<entry>", "</entry>"),
        ("## Template\n<Card>", "</Card>"),
    ],
)
def test_example_markup_is_passed_over_whole(project, opening, closing):
    found = texts(project, f"{RULE}\n{opening}\n\n## New\n\n- Exports now run twice as fast as before.\n\n{closing}\n")
    assert found[0].startswith(RULE.strip()) and "Exports" not in repr(found)


@pytest.mark.parametrize("tag", ['Rules priority="high"', 'important if="you push"', "Note"])
def test_a_tag_around_the_authors_own_words_hides_nothing(project, tag):
    assert texts(project, f"<{tag}>\n\n{RULE}\n</{tag.split()[0]}>\n") == [RULE.strip()]


def governed(project):
    found, _ = read_with_imports(find_guidance(project).paths, project, skip_unreadable=False)
    return {guidance.file.followed_as: guidance.applies_to for guidance in found}


def test_a_linked_rules_folder_governs_the_place_of_its_link(project, tmp_path):
    write(project / "shared/top/db.md")
    write(project / "shared/api/db.md")
    write(tmp_path / "elsewhere/db.mdc")
    links = {
        ".claude/rules": "../shared/top",
        "api/.claude/rules": "../../shared/api",
        "shared/top/again": ".",
        ".cursor/rules": tmp_path / "elsewhere",
    }
    for link, target in links.items():
        (project / link).parent.mkdir(parents=True, exist_ok=True)
        (project / link).symlink_to(target)
    assert governed(project) == {"shared/top/db.md": (), "shared/api/db.md": ("api/**",)}
    assert ".cursor/rules/: it links to a folder outside" in find_guidance(project).notices[0]


def test_a_tools_folder_governs_the_folder_above_it(project):
    for name in (".ruler/AGENTS.md", ".ruler/style.md", "api/.ruler/AGENTS.md", ".codex/AGENTS.md"):
        write(project / name)
    write(project / "CLAUDE.md", f"<!-- Source: .ruler/AGENTS.md -->\n\n{RULE}")
    everywhere = dict.fromkeys([".ruler/AGENTS.md", ".ruler/style.md", ".codex/AGENTS.md"], ())
    assert governed(project) == everywhere | {"api/.ruler/AGENTS.md": ("api/**",)}
