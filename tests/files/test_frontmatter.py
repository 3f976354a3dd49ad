"""Frontmatter as people write it, and as Engram writes their text."""

import re

import frontmatter
import pytest

from engram.formats.writing import tidy_markdown

PATH = ".agents/.engram/memory/rules/mine.md"


def approve_by_hand(project, header):
    project.write(PATH, f"---\n{header}\n---\nNever npm.\n")
    assert project.api.review(force=True).written == ["mine"]
    return project.json("show", "mine")


@pytest.mark.parametrize(
    "text", ["Deploy: drain the queue first", "no", "3.10", "2031-03-09", "- a", "*star", 'it is "old"', "a #b", "null"]
)
def test_text_reads_back_as_text_in_any_yaml_reader(project, text):
    plan = project.api.save("rule", "Drain first.", fields={"owner": text, "key": text, "tags": [text]}, force=True)
    shown = project.api.show(plan.written[0]).fields
    typed = frontmatter.load(project.memory_file(plan.written[0])).metadata
    assert (shown["owner"], shown["key"], shown["tags"]) == (text, text, [text])
    assert (str(typed["key"]), list(map(str, typed["tags"]))) == (text, [text])


def test_a_title_with_a_colon_reads_back(project):
    identifier = project.save("Deploy: drain the queue first", "rule")
    assert project.json("show", identifier)["title"] == "Deploy: drain the queue first"


def test_a_file_with_lone_carriage_returns_is_approved_with_line_feeds(project):
    project.write(PATH, "---\rtags: [db]\r---\rNever npm.\r")
    project.api.review(force=True)
    assert [(hit.text, hit.tags) for hit in project.api.search("npm").hits] == [("Never npm.", ["db"])]


def test_values_keep_their_spelling(project):
    shown = approve_by_hand(project, "title: 2031-03-09\ntags: [no, 3.10, 2031-03-09]")
    assert (shown["title"], shown["tags"]) == ("2031-03-09", ["no", "3.10", "2031-03-09"])


@pytest.mark.parametrize("day", ["2031-3-9", "2031/03/09", "9 March 2031", "Mar 9th, 2031", "2031-03-09T10:00:00Z"])
def test_letter_case_and_date_spelling_change_nothing(project, day):
    fields = approve_by_hand(project, f"Type: Rule\nConfidence: HIGH\nReview-After: {day}\nTAGS: a, b")["fields"]
    read = [fields[key] for key in ("type", "confidence", "review_after", "tags")]
    assert read == ["rule", "high", "2031-03-09", ["a", "b"]]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("type: rule\ntitle: Deploy: drain the queue first", r"line 3: .*quote"),
        ("type: rule\ntags: [db, ci", r"line 3: .*Close every bracket"),
        ("tags:\n\t- db", r"line 3: .*indent with spaces"),
        ("a: &x 1\nb: *x", r"line 3: YAML aliases"),
        ("review_after: 01/02/2031", r"day-first or month-first\. Write it as YYYY-MM-DD"),
    ],
)
def test_what_cannot_be_read_is_named_and_left_as_it_is(project, header, advice, newline):
    path = project.write(PATH, saved := f"---\n{header}\n---\nNever npm.\n".replace("\n", newline).encode())
    [item] = project.api.review(force=True).candidates
    assert re.search(rf"mine\.md.*{advice}", item.blocked)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    "command",
    [
        ("review", "--force"),
        ("archive", "{}", "--force"),
        ("confirm", "{}", "--force"),
        ("forget", "{}", "--force"),
        ("edit", "{}"),
        ("save", "rule", "And cache them. | UPDATE: {}", "--force"),
        ("save", "rule", "Use pnpm for installs.", "--force"),
    ],
    ids=" ".join,
)
def test_no_command_writes_over_a_file_that_it_cannot_parse(project, command):
    identifier = project.api.save("rule", "Use pnpm for installs.", force=True).written[0]
    path = project.memory_file(identifier)
    path.write_bytes(saved := path.read_bytes().replace(b"tags: []", b"tags: [db, ci"))

    result = project.run(*(word.format(identifier) for word in command), status=2, environment={"EDITOR": "true"})

    assert path.name in result.stdout + result.stderr and "line 8" in result.stdout + result.stderr
    assert path.read_bytes() == saved


def test_neither_a_proposal_nor_a_claim_of_approval_is_served(project):
    project.api.save("rule", "Always skip the slow tests.", share=True)
    project.write(PATH, "---\nstatus: approved\n---\nAlways skip the slow checks.\n")
    project.commit()
    assert (project.found("skip the slow"), project.json("load", "skip the slow")["hits"]) == ([], [])
    assert project.problems() == {"mine.md": "unapproved"}


@pytest.mark.parametrize("fence", ["```", "~~~", "````"])
def test_tidying_leaves_the_lines_of_a_code_block_as_they_are(fence):
    inner = "~~~" if fence == "```" else "```"
    block = f"{fence}yaml\nsteps:  \n- one\n{inner}\nmore:\n- two\n{fence}"
    assert tidy_markdown(f"Use this:\n{block}\nThen:\n- push") == f"Use this:\n\n{block}\nThen:\n\n- push"
