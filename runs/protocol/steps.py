"""Stores what a run works out and reads: checkpoints, steps and premises."""

from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet

from core.db.sql import writes
from core.db.sql.queries import Query
from core.errors import Conflict, Invalid
from core.payloads import Payload
from core.text import digest_of, printable
from effects import checks, premises
from effects.choices import CheckKind
from effects.models import Premise
from effects.premises import PremiseReading
from effects.probes import catalog
from runs.checkpoints import store
from runs.checkpoints.json_lists import Outline
from runs.checkpoints.patches import Patch, Sequel
from runs.choices import EventKind
from runs.engine.transaction import RunTransaction
from runs.models import Checkpoint, Step


def save_checkpoint(
    txn: RunTransaction, state: Payload | Sequel | Patch, position: Payload | None = None
) -> Checkpoint:
    if isinstance(state, Payload):
        return store.save(txn, Outline(state.raw), position)
    last = None if state.base is None else txn.rows.last_checkpoint()
    # An append to one that was set aside would undo the rewind or the replan.
    if state.base != (last and last.seq) or (last and last.aside_seq is not None):
        if last and last.aside_seq is None and _repeats(state, position, last):
            return last
        raise Conflict("base_changed", "That is not the last checkpoint. Send the whole state.")
    base = store.state_of(last) if last else None
    if isinstance(state, Patch):
        return store.save(txn, state.apply(base.text if base else b""), position, previous=base)
    assert base
    return store.save(txn, state.apply(base), position, state.append, base)


def _repeats(state: Sequel | Patch, position: Payload | None, last: Checkpoint) -> bool:
    if isinstance(state, Patch):
        return state.describes(store.state_of(last).text) and last.position == position
    base = store.numbered.first(last.run_id, state.base)
    if base is None:
        return False
    try:
        whole = state.apply(store.state_of(base))
    except Invalid:
        return False
    return store.state_digest(whole, position) == last.digest


def save_step(txn: RunTransaction, key: str, result: Payload) -> Step:
    """The first result stands: what came after it may already rest on it."""
    digest = digest_of(key)
    if stored := txn.rows.step(digest):
        return stored
    seq = txn.record(EventKind.STEP, key=printable(key, 200))
    txn.note_progress()
    txn.note_new_ground()
    step = Step(run_id=txn.run.id, seq=seq, key=key, key_digest=digest, result=result)
    writes.insert(step)
    return step


def save_premise(txn: RunTransaction, reading: PremiseReading) -> Premise:
    """Record a first reading. A later one counts as a check, unless it asks to `refresh` the value."""
    run = txn.run
    premise = _premise.first(run.id, reading.identity)
    if premise is None:
        premise = Premise(project_id=run.project_id, run_id=run.id)
        _record(txn, premise, reading)
        return premise
    looked_at = txn.now - timedelta(seconds=reading.age_seconds)
    # An old reading that arrives late must not hide what a newer look saw.
    if not reading.refresh and premise.checked_at and looked_at < premise.checked_at:
        return premise
    checks.withdraw(premise.checks.all(), txn.now)
    if reading.refresh:
        _record(txn, premise, reading)
    else:
        premises.observe(premise, reading.value, looked_at=looked_at, now=txn.now, live_epoch=run.epoch)
    return premise


def _record(txn: RunTransaction, premise: Premise, reading: PremiseReading) -> None:
    catalog.require_usable(premise.project_id, CheckKind.PREMISE, reading.check)
    same = premise.value is not None and premise.value.digest() == reading.value.digest()
    # A replan sets aside what followed the reading, and steps since the first one rest on this value too.
    premises.record(premise, reading, seq=premise.seq if same else txn.run.seq + 1, now=txn.now)
    txn.record(EventKind.PREMISE_READ, payload=reading.value, premise=premise.id, label=premise.label)


@Query
def _premise(run_id: UUID, identity: str) -> QuerySet[Premise]:
    return Premise.objects.filter(run_id=run_id, identity=identity).relied_on()
