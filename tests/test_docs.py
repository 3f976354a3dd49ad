"""The manual's examples run, its output is real, and its links lead somewhere."""

import re
import shlex
import subprocess

import pytest
from command_reference import example_of, leaves, page
from markdown_it import MarkdownIt
from support.shared import PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def fences(path):
    return [(token.info, token.content) for token in MarkdownIt().parse(path.read_text()) if token.type == "fence"]


def script_of(path):
    wrappers = {"sh": "{}", "python": "python - <<'END_OF_EXAMPLE'\n{}END_OF_EXAMPLE\n"}
    return "".join(wrappers[language].format(code) for language, code in fences(path) if language in wrappers)


EXAMPLES = [pytest.param(path, {}, id=path.name) for path in PAGES if script_of(path)]
EXAMPLES.append(pytest.param(PAGES[0], {"CLAUDECODE": "1"}, id="README.md in an agent's shell"))


@pytest.mark.parametrize(("path", "environment"), EXAMPLES)
def test_examples_run_and_print_what_the_page_shows(repo, tmp_path, path, environment):
    script = tmp_path / "examples.sh"
    script.write_text(f"exec 2>&1\n{script_of(path)}")

    printed = repo.process("bash", "-e", script, environment=environment).stdout

    shown = [line for language, text in fences(path) if language == "text output" for line in text.splitlines()]
    assert [line for line in shown if line not in printed] == [], printed


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files_and_headings(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        if anchor and target.suffix == ".md":
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in readme] == []


def test_the_command_reference_is_current():
    assert (PROJECT / "docs" / "commands.md").read_text() == page(), "Run `make reference`."


@pytest.mark.parametrize("context", list(leaves()), ids=lambda context: context.command_path)
def test_each_command_accepts_its_own_example(context):
    arguments = re.search(rf"{context.command_path}([^>)]*)", example_of(context.command))[1]
    parsed = context.command.make_context(context.info_name, [*shlex.split(arguments), "--json"], context.parent)
    assert parsed.meta["engram.json"]


def test_no_private_key_is_committed():
    pattern = r"^-----BEGIN [A-Z ]*PRIVATE KEY-----$"
    assert subprocess.run(["git", "grep", "-lE", pattern], cwd=PROJECT, capture_output=True).stdout == b""
