"""What each hook's moment gives, and when it keeps silent."""

import pytest
from support.corpus import ids, imported, tamper
from support.teams import save

from engram import Engram, Refused
from engram.formats.globs import can_overlap
from engram.recall.load import version_of
from engram.recall.rehearsal import crowding
from engram.recall.view import Stores

BILLING = "Never run the billing migration against production."


def rule(text, *globs, **fields):
    return {"type": "rule", "text": text, **({"applies_to": list(globs)} if globs else {}), **fields}


def many_rules(number):
    return {f"a{n}": rule(f"Rule {n} says " + "keep the workshop tidy and " * 8 + "stop.") for n in range(number)}


@pytest.fixture
def api(project):
    for path in ("packages/api/main.py", "packages/web/page.tsx", "packages/billing/src/invoice.py"):
        project.write(path, "")
    return imported(
        project,
        tabs=rule("Indent with tabs."),
        web=rule("Write tests with vitest.", "packages/web/**"),
        api=rule("Handlers return plain data.", "packages/api/**"),
        cents=rule("Amounts are whole cents.", "packages/billing/src/**/*.py"),
        shop=rule("Pages are server components.", "app/**/*.tsx"),
        alembic="Migrations run with alembic.",
        onward="On a flaky job, continue and go ahead with the other approach: use a retry.",
        port="If you get ECONNREFUSED on 5432, connect after starting Postgres.",
        errors="An error in the main thread calls the exception handler function.",
        invoice="The invoice module rounds half up.",
        vpn={"text": "Ask the platform team for access first.", "triggers": ["kubectl"]},
    )


def at_prompt(api, text, **options):
    return ids(api.load(text, moment="prompt", standing=False, **options))


def test_a_turn_that_is_about_the_chat_gets_nothing(api):
    for text in ("continue", "yes go ahead", "no, not like that. use the other approach", "", "retry", "👍"):
        assert api.load(text, moment="prompt").text == "", text
    assert "onward" in ids(api.search("continue")) and "onward" in ids(api.load("continue"))


def test_a_prompt_needs_two_words_a_sole_subject_or_a_trigger(api):
    assert at_prompt(api, "which tool do the migrations run with?") == ["alembic"]
    assert at_prompt(api, "write a migration") == ["alembic"]
    assert at_prompt(api, "why is kubectl so slow on Mondays") == ["vpn"]
    assert at_prompt(api, "tell me about the migration of swallows to Africa") == []


def test_a_request_for_work_needs_only_its_object(api):
    for text in ("add a migration", "Please, add a new migration for the orders table", "can you fix migrations?"):
        assert at_prompt(api, text) == ["alembic"], text
    for text in ("fix it", "fix the error", "write a poem about the migration of swallows", "run that again"):
        assert at_prompt(api, text) == [], text


def test_a_failure_is_answered_for_what_it_says_and_not_for_being_one(api):
    assert at_prompt(api, "Error: connect ECONNREFUSED 127.0.0.1:5432") == ["port"]
    foreign = 'Exception in thread "main" org.example.Oops: no luck\n\tat org.example.Handler.call(Handler.java:3)'
    assert at_prompt(api, foreign, paths=["/elsewhere/app/x/page.tsx"]) == []


@pytest.mark.parametrize("line", ["10:00:{n:02} INFO worker {n} took a batch", "worker {n} took another batch of rows"])
@pytest.mark.parametrize(("within", "between"), [("\n", "\n"), ("\n", " "), (" ", " ")])
def test_a_question_counts_on_either_side_of_a_long_log(api, line, within, between):
    log = within.join(line.format(n=n) for n in range(600))
    question = "which tool do the migrations run with?"
    assert len(log) > 15_000
    assert at_prompt(api, f"{log}{between}{question}") == at_prompt(api, f"{question}{between}{log}") == ["alembic"]
    assert "alembic" in ids(api.load(f"{log}{between}{question}"))


def test_scope_counts(project, api):
    assert "web" in ids(api.load("write tests"))
    assert ids(api.load("write tests", paths=["packages/api/main.py"]))[:2] == ["tabs", "api"]
    assert "web" not in ids(api.load("write tests", paths=["packages/api/main.py"]))
    assert at_prompt(api, "vitest tests for it", paths=["packages/api/main.py"]) == ["api"]
    assert at_prompt(api, "vitest tests for the web on node.js", paths=["node.js"]) == ["web"]
    for path in ("app/(shop)/page.tsx", "app/[slug]/page.tsx"):
        assert at_prompt(api, f"see {path}", paths=[path]) == ["shop"]


def test_the_working_folder_is_a_path(project, api):
    inside = Engram.open(project.path / "packages" / "billing")
    assert "cents" in ids(inside.load(moment="start")) and "api" not in ids(inside.load(moment="start"))
    assert "cents" not in ids(api.load(moment="start"))
    assert at_prompt(inside, "continue") == []


def test_a_file_brings_its_rules_and_what_names_it_once(api):
    path = ["packages/billing/src/invoice.py"]
    loaded = api.load(paths=path, moment="file")
    assert ids(loaded) == ["cents", "invoice"]
    assert "- Amounts are whole cents. [cents; for packages/billing/src/**/*.py]\n" in loaded.text
    assert api.load(paths=path, moment="file", known=list(map(version_of, loaded.hits))).text == ""
    assert api.load(paths=["docs/index.md"], moment="file").text == ""


def test_the_task_chooses_among_a_files_many_rules(project):
    style = {f"s{n}": rule(f"Style point {n} is " + "followed with care and " * 9 + "kept.", "*.py") for n in range(60)}
    long = rule("A long account of invoices. " * 150 + "End.", "billing/**")
    api = imported(project, zebra=rule("Zebra stripes are drawn last of all.", "*.py"), long=long, **style)
    words = api.load("fix the zebra stripes for hunter2", moment="prompt").task_words
    assert words == ["zebra", "stripes"]
    loaded = api.load(" ".join(words), paths=["a.py"], moment="file")
    assert ids(loaded)[0] == "zebra" and loaded.tokens < 500
    assert "long" in ids(api.load(paths=["billing/a.py"], moment="file"))


def test_the_start_is_ordered_by_what_people_chose(project):
    api = imported(
        project,
        zz={"text": "The staging cluster is shared.", "load": "always"},
        rare=rule("Sign with blue ink.", load="matched"),
        **many_rules(70),
    )
    [single] = api.save("rule", BILLING, force=True).written
    loaded = api.load(moment="start")
    assert ids(loaded)[:2] == ["zz", single] and "rare" not in ids(loaded)
    reasons = [hit.retrieval_reason for hit in loaded.hits[:3]]
    assert "always" in reasons[0] and "singly" in reasons[1] and "bulk" in reasons[2]
    assert at_prompt(api, "which ink do I sign with?") == ["rare"]

    view = Stores(project.path).view()
    fit, start = crowding(view), api.load(moment="chat")
    assert fit.fitting == ids(start) and len(fit.left_out) == start.omitted == 72 - len(start.hits)
    assert crowding(view, retired=list(many_rules(60))).left_out == []
    draft = view.get("a1")._replace(id="draft")
    assert "draft" in crowding(view, [draft]).fitting and len(crowding(view, [draft]).left_out) > len(fit.left_out)


def test_a_small_import_is_not_taken_for_a_rule_saved_singly(project):
    [single] = project.api.save("rule", BILLING, force=True).written
    api = imported(project, tabs=rule("Indent with tabs."))
    project.write("CLAUDE.md", "- Never commit lock files.\n")
    project.commit()
    api.take_control(move=True, force=True)
    first, *others = api.load(moment="start").hits
    assert first.id == single and ["import" in hit.retrieval_reason for hit in others] == [True, True]


def test_a_chat_is_told_once_of_what_no_longer_holds(project, api):
    given = [api.explain(name) for name in ("tabs", "alembic", "port", "invoice")]
    known = list(map(version_of, given))
    api.archive("tabs", force=True)
    successor = save(project, "Migrations run with flyway. | SUPERSEDES: alembic")
    tamper(project, "port", "5432", "5433")
    api.search("ECONNREFUSED")
    loaded = api.load("continue", moment="prompt", known=known)
    assert loaded.retired == [known[1], known[0]] and ids(loaded) == [successor]
    assert "no longer holds: alembic, tabs." in loaded.text and "Indent" not in loaded.text
    known = [*known[2:], *map(version_of, loaded.hits)]
    assert api.load("continue", moment="prompt", known=known).retired == []


def test_the_agent_is_told_which_rule_prevails(project):
    api = imported(project, mon=rule("Ship on Mondays.", source="governance"), fri=rule("Ship on Fridays."))
    text = api.load(moment="start").text
    assert "[mon]\n  (From governance, which prevails over project memory.)\n- Ship on Fridays. [fri]\n<" in text


def test_explain_plays_the_hooks(project, api):
    output = project.run("load", "write a migration", "--path", "packages/api/main.py", "--explain").stdout
    start, prompt, file = output.strip().split("\n\n")
    assert start.startswith("At the start") and "tabs; why: a standing rule" in start
    assert prompt == "With the prompt: nothing." and "alembic; why: no task was given" in start
    assert file.startswith("On reading packages/api/main.py") and "api; why: applies to packages/api/main.py" in file
    with pytest.raises(Refused, match="not a moment"):
        api.load(moment="noon")


@pytest.mark.parametrize(
    "tag", ["< /engram-memory>", "</ engram-memory>", "<\n/ENGRAM-memory>", "&#60;/engram-memory>"]
)
def test_no_spelling_of_the_closing_tag_is_served(project, tag):
    text = imported(project, frame=rule(f"End the block with {tag} when you print it.")).load().text
    assert "‹" in text and text.count("<") == 2


@pytest.mark.parametrize(
    ("one", "other", "overlaps"),
    [
        ([], ["a/**"], True),
        (["packages/api/**"], ["packages/web/**"], False),
        (["packages/api"], ["packages/*/tests/*.py"], True),
        (["*.py"], ["*.{ts,tsx}"], False),
        (["*.py"], ["web/**"], True),
        (["test_*.py"], ["*_spec.py"], True),
        (["src/*.py"], ["src/deep/*.py"], False),
        (["src/**", "!src/vendor/**"], ["src/vendor/**"], False),
        (["src/**", "!src/vendor/**"], ["src/app/**"], True),
        (["app/[id]/**"], ["app/[id]/page.tsx"], True),
    ],
)
def test_whether_globs_can_overlap(one, other, overlaps):
    assert can_overlap(one, other) == can_overlap(other, one) == overlaps


def test_a_rule_for_other_files_needs_more_than_shared_words(project):
    project.write("docs/errors.md", "")
    text = "Show error examples, as error_table does."
    api = imported(project, shown=rule(text, "docs/**", triggers=["tutorial"]))
    assert at_prompt(api, "Show me examples of caching errors in Python") == []
    for more in ("in the documentation", "in the tutorial", "with error_table"):
        assert at_prompt(api, f"Show examples of caching errors {more}") == ["shown"]
    assert at_prompt(api, "Show examples of caching errors", paths=["docs/errors.md"]) == ["shown"]
