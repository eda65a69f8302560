"""The history and the audit log name the thing, in words."""

import ast
import re
import uuid
from pathlib import Path

import pytest

from core.accounts import audit
from core.accounts.profiles import PARTS
from core.models import AuditEntry
from runs.choices import Closure, EventKind, Interruption
from runs.engine import history
from runs.finding_codes import FindingCode
from runs.models import Event
from tests.runs.console import scenes
from tests.runs.console.visitor import Visitor
from tests.support.api import Person

pytestmark = pytest.mark.slow

# A name with an underscore, a list or a dict, one of Python's words, or an id.
# A token's last four characters are random.
CODE = re.compile(
    r"(?<!ending in )(?<!ending in .)\w_\w|[\[\]{}]|\b(None|True|False)\b|[0-9a-f]{8}-[0-9a-f]{4}|“”"
)
SECRET = "sk_live_abcdefgh12345678"
ROOT = Path(__file__).parents[3]


def told(run, kind):
    return [event["message"] for event in run.events(kind)]


def logged(person, **query):
    return [line["message"] for line in person.get("/audit", limit=1000, **query).ok["results"]]


def everywhere(run, operator):
    """The text of each place that tells the run's decisions."""
    console = Visitor(operator)
    return [
        " ".join(told(run, None)),
        " ".join(logged(operator)),
        b"".join(console.client.get("/audit.csv").streaming_content).decode(),
        *(console.get(path).text() for path in ("/audit", f"/runs/{run.id}", f"/runs/{run.id}/history")),
    ]


@pytest.mark.parametrize("kind", EventKind.values)
def test_no_kind_of_event_reads_as_code_even_with_nothing_to_look_up(db, kind):
    label = "load_order A3"
    usual = {"label": label, "labels": [label] * 2, "was": label, "holder": "", "version": "", "key": "plan"}
    usual |= {
        "why": "held",
        "status": "held",
        "reason": "",
        "bytes": 1,
        "by": "agent",
        "outcome": "not_applied",
    }
    usual |= {"seconds": 5, "timed_out": True, "resend": True, "attempt": 1, "sent": True, "forced": True}
    usual |= {"replan": True, "after_seq": 1, "checks": 1, "wait": "sleep", "closure": "cleared"}
    usual |= {"code": "unverified", "codes": ["unverified"], "subject": "the agent support", "trial": True}
    if kind in (EventKind.WAIT_BEGAN, EventKind.WAIT_ENDED, EventKind.SIGNALLED, EventKind.ANSWERED):
        usual["label"] = "paid"
    variants = [
        *({"code": code, "codes": [code]} for code in FindingCode.values),
        *({"closure": closure} for closure in Closure.values),
        *({"why": why} for why in Interruption.values),
        *({"wait": wait} for wait in ("signal", "question")),
        *({flag: True} for flag in ("first", "imported", "lost", "again", "early", "question")),
        *({"result": how} for how in ("given", "corrected")),
        {"code": "replay_diverged", "codes": ["replay_diverged"], "like": label},
    ]
    events = [Event(run_id=uuid.uuid4(), seq=1, kind=kind, actor="Ana", data=usual | v) for v in variants]

    assert [text for text in history.sentences(events) if CODE.search(text)] == []


def test_the_histories_of_real_runs_name_things_by_their_summaries(agent, operator, clock):
    runs = scenes.everything(agent, operator, clock)
    operator.decide(runs["unknown"], "resolve", runs["unknown"].effect, outcome="applied").ok  # noqa: B018
    operator.decide(runs["changed"], "approve", replan=True).ok  # noqa: B018
    operator.decide(runs["mismatch"], "approve").ok  # noqa: B018
    operator.decide(runs["diverged"], "refuse").ok  # noqa: B018

    assert [text for text in history.sentences(list(Event.objects.all())) if CODE.search(text)] == []
    assert logged(operator)[:4] == [
        "on-call found that the run's new call “Pay (9c07)” is different from “Pay (a41f)”, "
        "and is to be sent too.",
        "on-call approved the different values for “Refund 40.00”.",
        "on-call approved the change to “Order (A1)”, and asked for a new plan.",
        "on-call found that “Email the customer” happened.",
    ]


@pytest.mark.parametrize(("action", "did"), [("approve", "approved"), ("refuse", "refused")])
def test_an_approval_or_a_refusal_names_the_effect_until_it_is_erased(
    agent, operator, administrator, action, did
):
    run = scenes.awaiting_approval(agent)
    operator.post(f"/escalations/{operator.queue()[0]['id']}/take").ok  # noqa: B018
    operator.decide(run, action).ok  # noqa: B018

    assert all(f"on-call {did} “Pay invoice 17”." in text for text in everywhere(run, operator))
    assert "on-call took the finding about the request for “Pay invoice 17”." in logged(operator)

    operator.decide(run, "abandon").ok  # noqa: B018
    administrator.post(f"/runs/{run.id}/erase").ok  # noqa: B018

    assert not [text for text in everywhere(run, operator) if "invoice" in text]
    assert told(run, did) == [f"on-call {did} “Pay (17)”."]


def test_an_approval_keeps_the_summary_that_was_approved(agent, operator):
    run = scenes.awaiting_approval(agent)
    operator.decide(run, "approve").ok  # noqa: B018
    run.claim().ok  # noqa: B018
    run.intend("pay", "17", summary="Pay invoice 17 twice over", request={"cents": 1}, needs_approval=True)

    assert told(run, "approved") == ["on-call approved “Pay invoice 17”."]


def test_both_of_two_approvals_name_the_effect(agent, operator, administrator):
    administrator.post("/profiles", {"agent": "support", "second_person": ["pay"]}).ok  # noqa: B018
    run = scenes.awaiting_approval(agent)
    for person in (operator, Person("Ben")):
        person.decide(run, "approve").ok  # noqa: B018

    assert told(run, "approved") == [
        "on-call approved “Pay invoice 17”, which also needs a second person.",
        "Ben approved “Pay invoice 17”, as on-call had.",
    ]
    [changed] = logged(operator, actor=administrator.membership.operator.name)
    assert " changed the effects that need a second person in the profile of support" in changed


@pytest.mark.parametrize(
    ("action", "fields", "words"),
    [
        ("approve", {}, "yes"),
        ("refuse", {}, "no"),
        ("answer", {"answer": "Only\nhalf"}, "“Only half”"),
        ("answer", {"answer": {"cents": 40, "to": ["A", "B"]}}, "“cents: 40; to: (A, B)”"),
        ("answer", {"answer": {"cvv": 123, "note": SECRET}}, "“cvv: ••••••; note: sk_live_••••••”"),
    ],
)
def test_an_answer_is_told_with_its_question(agent, operator, action, fields, words):
    run = scenes.asking(agent)
    operator.decide(run, action, **fields).ok  # noqa: B018

    for text in everywhere(run, operator):
        assert f"on-call answered “Refund in full?” with {words}." in text


def test_a_long_question_and_answer_stay_whole_on_the_page_until_erased(
    console, agent, operator, administrator
):
    run = agent.start()
    run.post("waits", kind="question", key="k", question=f"{'Well. ' * 80}{SECRET} Refund Müller?")
    operator.decide(run, "answer", answer=f"{'So. ' * 120}Give her half.").ok  # noqa: B018

    shown = console.open(run).text("#questions")
    assert "Refund Müller?" in shown
    assert "Give her half." in shown
    assert not [text for text in everywhere(run, operator) if SECRET in text]

    operator.decide(run, "abandon").ok  # noqa: B018
    administrator.post(f"/runs/{run.id}/erase").ok  # noqa: B018

    assert not [text for text in everywhere(run, operator) if "Well." in text or "So." in text]


def test_a_secret_that_straddles_the_cut_is_masked(agent):
    run = agent.start()
    run.send(summary=f"{'x' * 270} postgres://app:hunter2hunter2hunter2@db")

    assert "hunter2" not in told(run, "effect_started")[0]


def test_entries_that_earlier_releases_stored_read_as_sentences(agent, operator, clock):
    run, gone = scenes.unknown(agent, clock), uuid.uuid4()
    memory = agent.post("/memories", {"text": "Prefers email"}).ok["id"]
    finding = "the finding about the unknown outcome of “Email the customer”"
    cases = {
        "took effect_unknown": f"took {finding}",
        "assigned effect_unknown to Ben": f"assigned {finding} to Ben",
        "snoozed effect_unknown for 1 hour": f"snoozed {finding} for 1 hour",
        "woke crash_loop": "woke the finding about a crash loop",
        f"corrected the memory {memory}": "corrected the memory “Prefers email”",
        f"deleted the memory {gone}": "deleted a memory",
        f"erased the thread {gone}": "erased a thread",
        "added the probe effect_unknown": "added the probe effect_unknown",
    }
    for did in cases:
        audit.record(operator.membership, "any", did, run_id=run.id)

    assert logged(operator)[::-1] == [f"on-call {words}." for words in cases.values()]
    assert operator.get("/audit")["results"][1]["subject_id"] == str(gone)


def test_no_audit_action_reads_as_code(operator):
    """Takes the text of each call of `audit.record` from the source, so that a new action is tried too."""
    samples = {"finding.code": "effect_unknown", "memory.id": uuid.uuid4(), "thread.id": uuid.uuid4()}
    samples["', '.join(changed)"] = ", ".join(PARTS)

    def filled(node):
        if isinstance(node, ast.IfExp):
            return filled(node.body) + filled(node.orelse)
        if isinstance(node, ast.JoinedStr):
            parts = (
                part.value if isinstance(part, ast.Constant) else samples.get(ast.unparse(part.value), "some")
                for part in node.values
            )
            return ["".join(map(str, parts))]
        return [node.value] if isinstance(node, ast.Constant) else []

    for path in (path for app in ("core", "effects", "runs") for path in (ROOT / app).rglob("*.py")):
        source = path.read_text()
        for node in ast.walk(ast.parse(source)) if "audit.record" in source else ():
            is_call = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("audit.record")
            is_did = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "did"
            for did in filled(node.args[-1]) if is_call else filled(node.value) if is_did else ():
                audit.record(operator.membership, "any", did)

    assert AuditEntry.objects.count() > 30
    assert [text for text in logged(operator) if CODE.search(text)] == []
