"""Finds a run by its key, or creates it ready for its first claim."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from core.db.sql import writes
from core.db.sql.queries import Query
from core.db.transactions import lock_name, write_transaction
from core.errors import Conflict, Invalid
from core.models import Agent
from core.payloads import Payload
from core.text import digest_of, printable
from runs.engine import lifecycle, paused_runs, pauses, restore_hold, seals, turns
from runs.engine.assessment import reassess
from runs.engine.enqueue import prompt_summons
from runs.engine.transaction import RunTransaction, locked_run
from runs.models import Label, Run

# A function may say where it is defined. That tells it from a namesake, and does not stop it from moving.
DEFINED_IN = " defined in "


@dataclass(frozen=True, kw_only=True)
class Start:
    key: str
    title: str = ""
    input: Payload | None = None
    labels: dict[str, str] | list[str] | None = None
    policy: dict[str, Any] = field(default_factory=dict)
    entry: str = ""
    parent_id: UUID | None = None
    thread: str = ""
    seal_keys: Sequence[str] = ()


def start_run(agent: Agent, start: Start) -> Run:
    """Leave a run for a worker to pick up. If the key has a run already, that one stands."""
    with write_transaction(), locked_run(find_or_create(agent, start), agent) as txn:
        require_own(txn.run, start.entry)
        turns.adopt(txn, start.thread)
        seals.adopt(txn.run, start.seal_keys)
        if not txn.run.entry and txn.run.epoch == 0 and not txn.run.is_finished:
            # It was imported, and only now learns what continues it.
            txn.run.entry, txn.run.input = start.entry, start.input
        restore_hold.hold_if_new(txn, restore_hold.latest(agent.project_id))
        reassess(txn)
        if turns.suspend_if_behind(txn):
            reassess(txn)
        paused_runs.suspend_if_idle(txn, pauses.WORK)
        prompt_summons(txn)
        return txn.run


def require_own(run: Run, claimant: str, namesakes: Sequence[str] = ()) -> None:
    """Otherwise one function would be given another's result, or replay another's steps."""
    owner = run.function or run.entry
    if owner not in namesakes:
        owner, claimant = owner.partition(DEFINED_IN)[0], claimant.partition(DEFINED_IN)[0]
    if owner and claimant and owner != claimant:
        message = (
            f"The run {printable(run.key, 200)} belongs to {printable(owner)}, so {printable(claimant)} "
            "cannot use that key. Give each its own. If the function was renamed, keep its old name."
        )
        raise Conflict("key_taken", message, run=run)


def find_or_create(agent: Agent, start: Start) -> UUID:
    lock_name(lock_of(agent, start))
    if found := find(agent, start):
        return found
    txn = draft(agent, start)
    txn.save()
    return txn.run.id


def lock_of(agent: Agent, start: Start) -> str:
    return f"run {agent.id} {digest_of(start.key)}"


def find(agent: Agent, start: Start) -> UUID | None:
    found = _keyed.first(agent.id, digest_of(start.key))
    return found.id if found else None


def draft(agent: Agent, start: Start) -> RunTransaction:
    """A new run. The caller saves it."""
    if start.parent_id and not Run.objects.filter(id=start.parent_id, project=agent.project_id).exists():
        raise Invalid("parent_id", "Must be the id of a run in this project.")
    if start.thread:
        # Before the clock is read, so that turns go in the order of their `created_at`.
        turns.lock(agent.id, start.thread)
    txn = lifecycle.start(
        agent,
        start.key,
        start.policy,
        timezone.now(),
        title=start.title,
        input=start.input,
        labels=start.labels or {},
        entry=start.entry,
        parent_id=start.parent_id,
    )
    _add_labels(txn.run)
    return txn


@Query
def _keyed(agent_id: int, digest: str) -> QuerySet[Run]:
    return Run.objects.filter(agent=agent_id, key_digest=digest).only("id")


def index_labels(run: Run) -> None:
    run.label_rows.all().delete()
    _add_labels(run)


def _add_labels(run: Run) -> None:
    labels = run.labels
    texts = {f"{name}={value}" for name, value in labels.items()} if isinstance(labels, dict) else set(labels)
    for text in texts:
        writes.insert(Label(run_id=run.id, text=text))
