"""What a file proves, and all the ways in which it can fall short of proof."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest

from runs.reconciling import keys, results
from runs.reconciling.matching import Sent, Terms, match
from runs.reconciling.rules import Judge
from runs.reconciling.tables import Table
from safepoint._codec import shapes

STATUS = {"status_column": "status", "applied_statuses": ["OK"], "excluded_statuses": ["failed"]}


def at(minute):
    return datetime(2030, 1, 31, 9, tzinfo=UTC) + timedelta(minutes=minute)


def sent(value, state="unknown", minute=10, **facts):
    facts = {"values": value and (value,), "span": (at(minute), at(minute + 1))} | facts
    return Sent(id=uuid4(), state=state, **facts)


def judged(effect, rows, *others, now=120, **terms):
    """The file also has a row for an effect that we know to have happened."""
    effects = [effect, *others, sent("known", "applied", key=["order-0"])]
    lines = [row if "," in row else f"{row},ok,x" for row in rows]
    table = Table("\n".join(["ref,status,order", *lines, "known,ok,order-0", ""]).encode())
    said = Terms(
        **{"effect": "e", "column": "ref", "by": "ref", "covers_from": at(0), "covers_to": at(60)} | terms
    )
    verdicts = Judge(effects, match(table, said, effects), said, at(now)).verdicts()
    return next((f"{v.outcome}: {v.reason}" for v in verdicts if v.effect_id == effect.id), "left alone")


@pytest.mark.parametrize(
    ("state", "rows", "outcome"),
    [
        ("unknown", ["A1"], "applied"),
        ("unknown", ["A2", "A11", "A"], "not_applied"),
        ("unknown", ["A1", "A1"], "contradicted"),
        ("applied", ["A1"], "left alone"),
        ("applied", ["A1", "A1"], "contradicted"),
        ("not_applied", ["A1"], "contradicted"),
        ("not_applied", [], "left alone"),
        ("started", ["A1"], "unknown"),
        ("unknown", ["A1,failed,x"], "not_applied"),
        ("unknown", ["A1,failed,x", "A1"], "applied"),
        ("unknown", ["A1,failed,x", "a1"], "unknown"),
        ("unknown", ["A1,pending,x"], "unknown"),
        ("not_applied", ["A1,failed,x"], "left alone"),
    ],
)
def test_the_rows_decide(state, rows, outcome):
    assert judged(sent("A1", state), rows, **STATUS).split(":")[0] == outcome


@pytest.mark.parametrize(
    ("effect", "others", "terms", "reason"),
    [
        (sent("A1"), [], {"covers_from": None, "covers_to": None}, "not given the period"),
        (sent("A1", minute=-1), [], {}, "before the period"),
        (sent("A1", minute=59.5), [], {}, "after the period"),
        (sent("A1", minute=30), [], {"now": 30.5}, "could still arrive"),
        (sent("A1", minute=30), [], {"covers_from": at(20)}, "No effect of that period matches"),
        (sent("A1"), [], {"column": "order"}, "No effect of that period matches"),
        (sent("A1"), [sent("A2", "applied")], {}, "lacks 1 effect"),
        (sent("A1"), [sent("known", "applied")], {}, "lacks 1 effect"),
        (sent("A1"), [sent(None, "applied")], {}, "lacks 1 effect"),
        (sent("A1", span=None), [], {}, "imported"),
        (sent("A1", has_lost_attempts=True), [], {"by": keys.BY_KEY}, "restored"),
        (sent("A1", in_flight=True), [], {}, "sending it now"),
        (sent(None), [], {}, "sealed"),
    ],
)
def test_no_row_is_no_proof_unless_everything_holds(effect, others, terms, reason):
    said = judged(effect, [], *others, **terms)
    assert said.startswith("unknown")
    assert reason in said


def absence(rows, doubt=None, **terms):
    """The verdict on a doubt with no row. Each b was answered before it, each z after, and x never."""
    doubt, names = doubt or sent("lost", minute=11), set(rows.split()) - {"ref"}
    minutes = {"b": 5, "x": 10, "s": 11.5, "z": 20}
    effects = [
        sent(name, "unknown" if name[0] == "x" else "applied", minutes[name[0]], was_answered=name[0] != "x")
        for name in names
    ]
    period = {"covers_from": at(0), "covers_to": at(60), "check_whole": True}
    said = Terms(effect="e", column="ref", by="ref", **period | terms)
    table = Table("\n".join(["ref", *rows.split(), ""]).encode())
    return Judge([doubt, *effects], match(table, said, [doubt, *effects]), said, at(99)).verdicts()[0]


@pytest.mark.parametrize(
    ("rows", "terms"),
    [
        ("b1 b2 b3 x z1 z2 z3", {}),
        ("z1 z2 z3 x b1 b2 b3", {}),
        # Calls that were under way together reach the provider in any order.
        ("b3 b1 x b2 z2 z1 z3", {}),
        # The operator exported more than the period that they typed.
        ("b1 b2 b3 x z1 z2 z3", {"covers_from": at(9), "covers_to": at(13)}),
        ("z1 b1", {"row_count": 2}),
        ("b1 ref z1", {"row_count": 2}),
        ("z1", {"row_count": 1, "covers_to": at(999)}),
    ],
)
def test_no_row_is_proof_in_a_file_that_is_shown_to_be_whole(rows, terms):
    verdict = absence(rows, **terms)
    assert (verdict.outcome, verdict.warning) == ("not_applied", "")


@pytest.mark.parametrize(
    ("rows", "terms", "advice"),
    [
        ("b1 b2 b3 x", {}, "in order of time"),
        ("x z1 z2 z3", {}, "in order of time"),
        ("b1 b2 x z1 z2", {}, "in order of time"),
        # Each s was answered while the doubt could still arrive, so its row could follow theirs.
        ("b1 b2 b3 x s1 s2 s3", {}, "in order of time"),
        ("b1 z1 x b2 z2 b3 z3", {}, "in order of time"),
        ("b1 b2 b3 z1 z2 z3", {}, "sorted or filtered"),
        ("b1 b2 b3 z1 z2 z3 x", {}, "sorted or filtered"),
        ("x2 b1 b2 b3 x z1 z2 z3", {}, "sorted or filtered"),
        ("b1 b2 b3 x ref z1 z2 z3", {}, "joined from several"),
        ("b1 x b1 x", {"row_count": 4}, "Row 4 repeats"),
        ("x", {"row_count": 2}, "fewer rows than the 2"),
        ("x", {"row_count": 2, "check_whole": False}, "fewer rows than the 2"),
        ("b1 b2 b3 x z1 z2 z3", {"row_count": 5}, "more rows than the 5"),
        ("x", {"row_count": 1, "covers_to": at(999)}, "ends in the future"),
    ],
)
def test_a_file_that_may_have_lost_the_row_says_what_to_do(rows, terms, advice):
    verdict = absence(rows, **terms)
    assert verdict.outcome == "unknown"
    assert advice in verdict.reason


def test_a_doubt_beyond_the_answered_calls_does_not_hold_up_the_others():
    assert absence("b1 b2 b3 x z1 z2 z3", sent("late", minute=30)).outcome == "unknown"
    effects = [sent("lost"), sent("late", minute=30), sent("x")]
    for name, minute in (("b", 5), ("z", 20)):
        effects += [sent(f"{name}{n}", "applied", minute, was_answered=True) for n in "123"]
    said = Terms(effect="e", column="ref", by="ref", covers_from=at(0), covers_to=at(60), check_whole=True)
    table = Table(b"ref\nb1\nb2\nb3\nx\nz1\nz2\nz3\n")
    verdicts = Judge(effects, match(table, said, effects), said, at(99)).verdicts()
    assert [verdict.outcome for verdict in verdicts] == ["not_applied", "unknown", "applied"]


def test_a_count_does_not_show_when_the_file_was_made():
    verdict = absence("b1 x", row_count=2)
    assert verdict.outcome == "not_applied"
    assert "only your word" in verdict.warning
    again = sent("lost", minute=11, was_written_off=True)
    assert absence("b1 x", again, row_count=2).outcome == "unknown"
    assert absence("b1 x", again, check_whole=False).outcome == "unknown"
    assert absence("b1 x z1", again, row_count=3).outcome == "not_applied"


def test_effects_outside_the_period_need_no_row():
    others = (
        sent("A2", "applied", minute=-5),
        sent("A3", "applied", minute=70),
        sent(None, "applied", minute=-9),
    )
    assert judged(sent("A1"), [], *others).startswith("not_applied")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("12345678901234567891", "1.23E+19"),
        ("12345678901234567891", '"1,23457E+19",ok,x'),
        ("12345678901234567891", "12345678901234500000"),
        ("12345678901234567891", "12345678901234600000"),
        ("12345678901234567891", "12345678901234567168"),
        ("00123", "123"),
        ("123", "123.0"),
        ("123", "\uff11\uff12\uff13"),
        ("1234", '"1,234",ok,x'),
        ("12.5", '"12,50",ok,x'),
        ("ab-1", "AB-1"),
        ("Zoë1", "Zo?1"),
        ("1-2", "02-Jan"),
        ("A1", "########"),
        ("A1", "Order A1"),
        ("order-123456789", "order-12345"),
    ],
)
def test_a_damaged_value_never_counts_as_missing(value, cell):
    assert judged(sent(value), [cell]).startswith("unknown")


def test_a_row_that_may_be_another_effects_proves_nothing():
    assert "shares its argument" in judged(sent("A1"), ["A1"], sent("A1", "applied", minute=-999))
    assert "shares its argument" in judged(sent("A1"), ["A1", "A1"], sent("A1"))
    assert "cannot read" in judged(sent("A1"), ["A1"], sent(None, "applied"))
    assert "may belong" in judged(sent("7"), ["7"], sent("007"))
    assert judged(sent("007"), ["7"], sent("7")).startswith("unknown")


def test_values_that_are_only_alike_are_told_apart():
    assert judged(sent("7"), ["7", "007"], sent("007")).startswith("applied")
    assert judged(sent("007"), ["'007"]).startswith("applied")
    assert judged(sent("A1"), ["A1"], sent("A1", "not_applied", was_sent=False)).startswith("applied")
    long = "1234567890123456781"
    assert judged(sent("1234567890123456783"), [long], sent(long)).startswith("not_applied")


def test_a_key_is_found_under_any_attempt_in_any_case_and_anywhere():
    old, new, by = uuid4(), uuid4(), {"by": keys.BY_KEY}
    effect = sent("", values=(old.hex, new.hex), key=["order-1"])
    assert judged(effect, [str(old).upper()], **by).startswith("applied")
    assert judged(effect, [str(old), str(new)], **by).startswith("contradicted")
    for row in (str(new)[:20], str(new)[:32], f"refund-{new}", f"x,ok,{new}", ",ok,order-1", "1.23E+19"):
        assert judged(effect, [row], **by).startswith("unknown"), row
    assert judged(effect, [str(uuid4()), "other-system-7", ",ok,order-9"], **by).startswith("not_applied")


def test_a_row_with_nothing_to_know_it_by_could_be_anybodys():
    effects, terms = (
        [sent("A1"), sent("A2")],
        Terms(effect="e", column="ref", by="ref", covers_from=at(0), covers_to=at(60)),
    )
    table = Table(b"id,ref\nre_1,\nre_2,A2\n")
    assert "Row 2 has nothing" in Judge(effects, match(table, terms, effects), terms, at(99)).objection


@pytest.mark.parametrize(
    ("file", "outcome"),
    [
        # The business key shows only in the very column that is empty.
        (b"id,ref\nre_1,\nre_2,A2\n", "unknown"),
        (b"id,ref,order\nre_1,,\nre_2,A2,A2\n", "unknown"),
        (b"id,ref,order\nre_1,,1.2E+19\nre_2,A2,A2\n", "unknown"),
        (b"id,ref,order\nre_1,,a-1\nre_2,A2,A2\n", "unknown"),
        (b"ref\nA2\n#VALUE!\n", "unknown"),
        (b"id,ref,order\nre_1,,A9\nre_2,A2,A2\n", "not_applied"),
    ],
)
def test_a_row_without_a_value_is_harmless_only_if_it_shows_whose_it_is(file, outcome):
    effects = [sent("A1", key=["A1"]), sent("A2", "applied", key=["A2"])]
    terms = Terms(effect="e", column="ref", by="ref", covers_from=at(0), covers_to=at(60))
    [verdict] = Judge(effects, match(Table(file), terms, effects), terms, at(99)).verdicts()
    assert verdict.outcome == outcome


def test_only_a_plain_argument_is_read():
    request = {"a": {"b": Decimal(7)}, "s": {"$safepoint": "sealed"}, "r": "x[secret]", "l": [], "n": None}
    request["u"] = {"$safepoint": "decimal", "value": "1.50"}
    found = [keys.argument(request, path) for path in ("a.b", "u", "s", "s.x", "r", "gone", "l", "n")]
    assert found == ["7", "1.50", None, None, None, None, "", ""]


def result(shape, **terms):
    [row] = Table(b"id,Amount Cents,live,total,memo\n007,1250,TRUE,1.234,\n").rows()
    return results.result_of(row, shape, Terms(effect="e", column="", by="", **terms)).load()


def test_a_row_becomes_what_the_function_declares():
    fields = {"id": {"type": "string"}, "amount_cents": {"type": "integer"}, "live": {"type": "boolean"}}
    shape = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    assert result(shape) == {"id": "007", "amount_cents": 1250, "live": True}
    assert result(shape, result_fields={"id": "total"})["id"] == "1.234"
    assert result(None)["Amount Cents"] == result({"type": "object"})["Amount Cents"] == "1250"
    assert result({"type": "string"}) == "007"
    assert result({"type": "null"}) is None
    assert result({"type": "integer"}, result_column="Amount Cents") == 1250
    for column in ("id", "total", "memo"):
        with pytest.raises(shapes.Unfit):
            result({"type": "number"}, result_column=column)
