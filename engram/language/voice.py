"""Put "store logs in S3" into the voice of "logs are stored in Loki", so that the two line up."""

from engram.language import word_lists
from engram.language.statements import Reading, Statement, make_statement

_PASSIVES = (("is",), ("is", "not"), ("must", "be"), ("must", "not", "be"))


def in_voice_of(model: Reading, reading: Reading) -> Reading:
    """Rewords a reading that opens with an order whose verb and object the model has in the passive."""
    if not model.statements or not reading.statements:
        return reading
    passive = _as_passive(reading.statements[0], model.statements[0])
    if passive is None:
        return reading
    return reading._replace(
        statements=(passive, *reading.statements[1:]),
        forms=(passive.forms, *reading.forms[1:]),
        topics=reading.topics | passive.topics,
    )


def _as_passive(order: Statement, model: Statement) -> Statement | None:
    helpers = next((p for p in reversed(_PASSIVES) if model.forms[model.verb :][: len(p)] == p), ())
    place = model.verb + len(helpers)
    if model.verb < 1 or not helpers or place >= len(model.words) or order.role != model.role:
        return None
    participle, is_negated = model.words[place], "not" in helpers
    start = 2 if is_negated else 1
    end = start + model.verb
    if (
        not participle.form.endswith("ed")
        or order.forms[start:end] != model.forms[: model.verb]
        or (order.forms[0] == "not") != is_negated
        or order.words[start - 1].stem != participle.stem
        or order.forms[start - 1].endswith(("ed", "ing", "ion"))
        # "Never log all requests" does not say "all requests are not logged".
        or (is_negated and not {"all", "each"}.isdisjoint(model.forms[: model.verb]))
        # The object must end where the model's subject does.
        or (order.forms[end:] and order.forms[end] not in word_lists.PREPOSITIONS and order.forms[end][-2:] != "ly")
    ):
        return None
    return make_statement([*model.words[: place + 1], *order.words[end:]], order.role, model.verb)
