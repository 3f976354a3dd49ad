import pytest

from engram.index.terms import index_terms, query_terms


@pytest.mark.parametrize(
    "family",
    [
        "deploy deploys deployed deploying deployment",
        "write writes writing wrote written",
        "migrate migrated migration migrations",
        "configure configured configuring configuration",
        "cache caches cached caching",
        "commit commits committed",
        "retry retries retried retrying",
        "verify verified verification",
        "use uses used using",
        "add adds added adding",
        "create created creating creation",
        "class classes",
        "status statuses",
        "team team's teams",
        "миграция миграции Миграций миграциями",
        "новый новая нового",
        "δοκιμή δοκιμές",
        "किताब किताबें",
    ],
)
def test_relatives_share_a_term(family):
    assert len(set(index_terms(family).split())) == 1


@pytest.mark.parametrize("pair", ["plan plane", "us use", "not note", "new news", "string str", "general generic"])
def test_strangers_do_not(pair):
    assert len(set(index_terms(pair).split())) == 2


def test_kind_is_filler_only_in_kind_of():
    assert list(query_terms("what kind of cluster").values()) == ["cluster"]
    assert list(query_terms("the kind cluster").values()) == ["kind", "cluster"]
