"""The demo's five tickets, and the request at which each one's agent is killed."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Ticket:
    key: str
    order_id: str
    item: str
    total: int
    killed_at: str
    """The shop handles this request, and the agent is dead before the answer."""
    story: str
    advice: str
    edit: dict[str, Any] = field(default_factory=dict)
    """What happens to the order while the agent is dead."""
    one_off: bool = False


TICKETS = [
    Ticket(
        key="ticket-1",
        order_id="A1",
        item="Teapot",
        total=40,
        killed_at="refunds",
        story="Killed just after its refund.",
        advice="A worker finds the refund and carries on.",
    ),
    Ticket(
        key="ticket-2",
        order_id="A2",
        item="Desk lamp",
        total=65,
        killed_at="emails",
        story="Killed just after its email.",
        advice="Needs you: see in the shop whether it went, say so, and resume.",
    ),
    Ticket(
        key="ticket-3",
        order_id="A3",
        item="Dinner plates",
        total=120,
        killed_at="plans",
        edit={"total": 90, "address": "7 Mill Lane"},
        story="Killed, and then its order was edited.",
        advice="Needs you: approve with a new plan, and resume.",
    ),
    Ticket(
        key="ticket-4",
        order_id="A4",
        item="Mirror",
        total=85,
        killed_at="drafts",
        one_off=True,
        story="Killed half way, and nobody came back.",
        advice="Abandoned as stale. Needs you: undo the pickup, and tick off the refund.",
    ),
    Ticket(
        key="ticket-5",
        order_id="A5",
        item="Vase",
        total=30,
        killed_at="pickups",
        story="Killed just after booking a pickup.",
        advice="The server finds the pickup through a probe, and a worker carries on.",
    ),
]
