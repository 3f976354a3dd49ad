"""Changes that wait for a second person, as that person's review queue offers them."""

import pytest
from support.teams import acting, admit, approve, ask_for_two_people, found

from engram import Answer
from engram.approval.preview import plain_preview

RULE = "The audit port is 7000."


@pytest.fixture
def second(project, colleague):
    """The clone of a second approver, in which a change and a candidate wait."""
    admit(project, colleague)
    ask_for_two_people(project)
    approve(project, "save", "knowledge", RULE, source="governance", actor="dispatcher")
    clone = colleague.clone(project, project.path.parent / "clone")
    with acting(clone):
        clone.api.propose("", "Logs are kept for 30 days.", scope="team", actor="agent", apply=True)
    return clone


def test_its_signer_is_not_asked_again(project, second):
    assert project.api.review().candidates == []


def test_one_answer_approves_a_candidate_and_endorses_a_change(second):
    with acting(second):
        shown = plain_preview(second.api.review())
        assert shown.index(RULE) < shown.index("schema_version")
        second.api.review(ask=lambda _: Answer("accept"))
        assert second.api.verify().ok and second.api.review().candidates == []
    assert found(second, "port") and found(second, "logs")


@pytest.mark.parametrize("consent", [{"force": True}, {"ask": lambda _: Answer("accept", (1,))}])
def test_it_is_never_endorsed_unseen_or_unchosen(second, consent):
    with acting(second):
        second.api.review(**consent)
        assert [item.action for item in second.api.review().candidates] == ["endorse"]
    assert found(second, "logs") and not found(second, "port")
