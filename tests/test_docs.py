"""The manual's examples run, its output is real, and its links lead somewhere."""

import ast
import re
import shlex
import subprocess
import tomllib

import pytest
from command_reference import example_of, leaves, page
from markdown_it import MarkdownIt
from support.shared import PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
PAGES_ON_CODE = ("architecture.md", "contributing.md", "glossary.md")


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


def code_spans(path):
    tokens = MarkdownIt().parse(path.read_text())
    return {child.content for token in tokens for child in token.children or () if child.type == "code_inline"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_source_files_that_a_page_names_exist(path):
    folders = "|".join(init.parent.name for init in PROJECT.glob("engram/*/__init__.py"))
    # Other pages have examples, which name the Python files of a reader's own project.
    python_file = r"[\w/]+\.py" if path.name in PAGES_ON_CODE else rf"(?:{folders})/[\w/]+\.py"
    pattern = rf"(?<![\w./-])((?:engram|tests|scripts|benchmarks)/[\w./-]*|{python_file})"
    named = {name for span in code_spans(path) for name in re.findall(pattern, span)}
    # A word in capitals stands for any name.
    globs = [re.sub(r"[A-Z]{2,}", "*", name).rstrip("/") for name in named]
    assert [glob for glob in globs if not [*PROJECT.glob(glob), *PROJECT.glob(f"engram/**/{glob}")]] == []


@pytest.mark.parametrize("name", PAGES_ON_CODE)
def test_the_classes_and_functions_that_a_page_names_exist(name):
    source = "".join(path.read_text() for path in PROJECT.glob("engram/**/*.py"))
    defined = set(re.findall(r"^\s*(?:class |def |(?=\w+(?::| =)))(\w+)", source, re.MULTILINE))
    spans = code_spans(PROJECT / "docs" / name)
    named = {span for span in spans if re.fullmatch(r"(?:[A-Z][a-z]+)+|[a-z]+(?:_[a-z]+)+", span)}
    assert named and named - defined == set()


def test_the_table_of_folders_follows_the_import_contract():
    cells = re.findall(r"^\| (`.*?) \|", (PROJECT / "docs/architecture.md").read_text(), re.MULTILINE)
    listed = [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]
    assert set(listed) == {init.parent.name for init in PROJECT.glob("engram/*/__init__.py")}
    layers = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    lowest_first = re.findall(r"engram\.(\w+)", " ".join(reversed(layers)))
    assert listed == [name for name in lowest_first if name in listed]


def test_the_trusted_path_has_the_size_that_the_page_gives():
    text = (PROJECT / "docs/architecture.md").read_text()
    lists = re.findall(r"(\d+) files, about ([\d,]+) lines\.\n\n((?:\|.*\n)+)", text)
    assert len(lists) == 2
    for files, lines, table in lists:
        sources = [(PROJECT / "engram" / name).read_text() for name in re.findall(r"`([\w/]+\.py)`", table)]
        assert len(sources) == int(files)
        assert "".join(sources).count("\n") == pytest.approx(int(lines.replace(",", "")), rel=0.1)


def test_what_the_scripts_and_benchmarks_import_exists():
    for path in [*PROJECT.glob("scripts/**/*.py"), *PROJECT.glob("benchmarks/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and re.match(r"\w+ engram\b", ast.unparse(node)):
                exec(compile(ast.Module([node], []), path, "exec"), {})


def test_no_private_key_is_committed():
    pattern = r"^-----BEGIN [A-Z ]*PRIVATE KEY-----$"
    assert subprocess.run(["git", "grep", "-lE", pattern], cwd=PROJECT, capture_output=True).stdout == b""
