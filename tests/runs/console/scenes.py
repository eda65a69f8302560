"""Runs in each state that the console shows, made through the API as a worker would make them."""

from django.utils import timezone

from runs.models import Run
from safepoint._declare import mcp_tools

ORDER = {"total": 120, "address": "1 High Street", "item": "Dinner plates", "seen": 1}
EDITED = ORDER | {"total": 90, "address": "7 Mill Lane", "seen": 2}
WORKER = {"holder": "worker-3:4182", "version": "2.4.1", "entry": "shop.support"}


def unknown(agent, clock, key="ticket-1", *, name="email", start=None, **effect):
    """Refunded, and then lost while emailing."""
    run = agent.start(key, **{"title": "Order A1 arrived damaged", **WORKER, **(start or {})})
    run.post("steps", key="plan", result="refund").ok  # noqa: B018
    run.send(
        summary="Refund 42.00 on order A1", result={"id": "re_1"}, undoable=True, request={"cents": 4200}
    )
    run.post("checkpoints", state={"done": ["refund"], "turn": 1}).ok  # noqa: B018
    details = {
        "summary": "Email the customer",
        "link": "https://mail.example/sent",
        "request": {"to": "a@b.c"},
    }
    run.effect = run.send(name, outcome="unknown", **details | effect)
    run.release()
    clock.wait(61)
    return run


EDIT = {
    "path": "/home/ada/projects/storefront/src/checkout/payment_methods/stored_cards_controller.py",
    "edits": [
        {"oldText": "def charge(card):\n    return send(card)", "newText": "def charge(card, key):\n" * 9}
    ],
    "dryRun": False,
}


def tool_call(arguments=EDIT, tool="edit_file", how=mcp_tools.Treatment.WRITE, key="mcp:1", server="files"):
    """The fields with which a guard asks for a call of an MCP tool."""
    said = {"key": key, "summary": mcp_tools.summary(server, tool), "request": arguments}
    return mcp_tools.intent(server, tool, how) | said


def lost_tool_call(agent, clock, key="guard-1", **call):
    run = agent.start(key, title="MCP server files")
    run.effect = run.send(outcome="unknown", **tool_call(**call))
    run.release()
    clock.wait(61)
    return run


def changed(agent, key="ticket-2", then=ORDER, now=EDITED, **premise):
    run = agent.start(key, title="Order A2 arrived damaged", **WORKER)
    run.read(then, **{"watch": ["total", "address", "item"], **premise})
    run.post("steps", key="plan", result="refund").ok  # noqa: B018
    run.release()
    assert run.claim_answering(value=now).code == "run_held"
    return run


def awaiting_approval(agent, key="ticket-3"):
    run = agent.start(key, **WORKER)
    assert ask_to_pay(run).code == "run_held"
    return run


def ask_to_pay(run):
    return run.intend("pay", "17", summary="Pay invoice 17", request={"cents": 90000}, needs_approval=True)


def mismatched(agent, key="ticket-4"):
    run = agent.start(key, **WORKER)
    run.send(summary="Refund 40.00", request={"cents": 4000})
    assert run.intend(request={"cents": 4500}).code == "run_held"
    return run


PAYMENT = {"reference": "a41f", "payee": "Landlord", "cents": 50000}


def diverged(agent, key="ticket-15", first=PAYMENT, again=PAYMENT | {"reference": "9c07"}, **effect):
    """Paid, and after a restart asks to pay under a new reference."""
    run = agent.start(key, **WORKER)
    run.send("pay", first["reference"], request=first, result={"id": "tr_1"}, **effect)
    run.release()
    run.claim(replays=True).ok  # noqa: B018
    run.pay = lambda: run.intend("pay", again["reference"], request=again, **effect)
    assert run.pay().code == "run_held"
    return run


def cut_short(agent, key="ticket-16", refunds=2):
    """Refunded, and after a restart tries to finish without coming to the refunds again."""
    run = agent.start(key, **WORKER)
    for number in range(refunds):
        run.send(key=f"A{number}", summary=f"Refund order A{number}")
    run.release()
    run.claim(replays=True).ok  # noqa: B018
    assert run.post("complete").code == "run_held"
    return run


def emailed_twice(agent, key="ticket-17", bodies=("Refunded", "Pickup on Monday")):
    """It also watches a mistyped field."""
    run = agent.start(key, lease_seconds=3600, **WORKER)
    run.read(ORDER, watch=["total", "adress"])
    run.send("email", request={"body": bodies[0]}, match={})
    assert run.intend("email", request={"body": bodies[1]}, match={})["already_applied"]
    return run


def unjudged(agent, key="ticket-18"):
    """Its policy has a field that this server does not know."""
    run = agent.start(key, **WORKER)
    run.send(summary="Refund 7.00")
    run.effect = run.send("email", summary="Email the customer", outcome=None)
    Run.objects.filter(id=run.id).update(policy_fields={"from_the_future": 1}, due_at=timezone.now())
    assert run.codes == ["unjudged"]
    return run


def resultless(agent, key="ticket-5"):
    run = agent.start(key, **WORKER)
    run.effect = run.send(summary="Refund 12.00", outcome=None)
    run.report(run.effect, "applied", result_missing=True)
    run.release()
    return run


def stopped(agent, operator, key="ticket-6"):
    run = agent.start(key, **WORKER)
    operator.decide(run, "hold").ok  # noqa: B018
    return run


def abandoned(agent, operator, key="ticket-7"):
    run = agent.start(key, title="Order A7 arrived damaged", **WORKER)
    run.pickup = run.send("pickup", summary="Book a pickup", request={"order": "A7"}, undoable=True)
    run.refund = run.send(summary="Refund 85.00")
    operator.decide(run, "abandon", note="The customer called.").ok  # noqa: B018
    return run


def completed(agent, key="ticket-8"):
    """Interrupted once, and resumed by itself."""
    run = agent.start(key, labels={"team": "billing"}, input={"order": "A8"}, **WORKER)
    run.send(summary="Refund 5.00")
    run.post("checkpoints", state={"messages": ["Hello"], "turn": 1}).ok  # noqa: B018
    run.release()
    run.claim().ok  # noqa: B018
    assert run.intend()["action"] == "skip"
    run.post("checkpoints", state={"messages": ["Hello", "Refunded"], "turn": 2}).ok  # noqa: B018
    run.post("complete", result="Refunded.").ok  # noqa: B018
    return run


def asking(agent, key="ticket-12", **question):
    run = agent.start(key, **WORKER)
    assert ask(run, **question).code == "run_held"
    return run


def ask(run, **question):
    return run.post("waits", kind="question", key="how-much", question="Refund in full?", **question)


def waiting(agent, key="ticket-13"):
    run = agent.start(key, **WORKER)
    assert wait_for_payment(run).code == "run_suspended"
    return run


def wait_for_payment(run, key="first"):
    return run.post("waits", kind="signal", key=key, signal="paid")


def rewound(agent, operator, key="ticket-14"):
    """A hand-off and a conversation, whose second checkpoint is set aside."""
    run = agent.start(key, **WORKER)
    messages = [{"role": "user", "content": "Move billing"}, {"role": "assistant", "content": "On it"}]
    run.kept, run.aside = (
        run.post("checkpoints", state={"task": "Move", "done": [done], "messages": messages}).ok["seq"]
        for done in ("Planned", "Drafted")
    )
    operator.decide(run, "hold").ok  # noqa: B018
    operator.decide(run, "rewind", to=run.kept).ok  # noqa: B018
    return run


def everything(agent, operator, clock, tag=""):
    """One run of each kind, by name."""
    runs = {
        "unknown": unknown(agent, clock, f"ticket-1{tag}"),
        "changed": changed(agent, f"ticket-2{tag}"),
        "approval": awaiting_approval(agent, f"ticket-3{tag}"),
        "mismatch": mismatched(agent, f"ticket-4{tag}"),
        "resultless": resultless(agent, f"ticket-5{tag}"),
        "stopped": stopped(agent, operator, f"ticket-6{tag}"),
        "abandoned": abandoned(agent, operator, f"ticket-7{tag}"),
        "completed": completed(agent, f"ticket-8{tag}"),
        "settling": unknown(agent, clock, f"ticket-9{tag}", request={"password": "x"}, settle_seconds=900),
        "question": asking(agent, f"ticket-12{tag}", choices=["In full", "Half", "Nothing"]),
        "waiting": waiting(agent, f"ticket-13{tag}"),
        "diverged": diverged(agent, f"ticket-15{tag}"),
        "cut short": cut_short(agent, f"ticket-16{tag}"),
        "emailed twice": emailed_twice(agent, f"ticket-17{tag}"),
        "unjudged": unjudged(agent, f"ticket-18{tag}"),
        "unchecked": agent.start(f"ticket-10{tag}", **WORKER),
        "running": agent.start(f"ticket-11{tag}", lease_seconds=3600, **WORKER),
    }
    runs["unchecked"].read(ORDER)
    runs["unchecked"].release()
    return runs


def pages(runs):
    """Every page that a GET reaches, by name."""
    done = runs["completed"]
    old, new = (event["seq"] for event in done.events("checkpoint"))
    return {
        "queue": "/",
        "runs": "/runs",
        "effects": "/effects",
        "cleanup": "/cleanup",
        "overview": "/overview",
        "audit": "/audit",
        "agents": "/agents",
        "history": f"/runs/{done.id}/history",
        "moment": f"/runs/{done.id}/history/6",
        "checkpoint": f"/runs/{done.id}/checkpoints",
        "diff": f"/runs/{done.id}/checkpoints?old={old}&new={new}",
        **{name: f"/runs/{run.id}" for name, run in runs.items()},
    }
