"""Starting and resuming are one request, and take one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from core.db.sql.queries import Query
from core.db.transactions import write_transaction
from core.errors import Conflict
from core.http.limits import reads
from core.models import Agent
from core.text import digest_of, printable
from effects import premises
from effects.choices import CheckBy
from effects.models import Effect, Premise
from runs.checkpoints import store
from runs.choices import EventKind, Status
from runs.engine import (
    batches,
    conflicts,
    expected_children,
    expected_effects,
    findings,
    paused_runs,
    pauses,
    restore_hold,
    seals,
    turns,
)
from runs.engine.assessment import Assessment, ask_again, reassess, reassess_if_overdue
from runs.engine.load_facts import load_run
from runs.engine.transaction import RunTransaction, locked_run
from runs.finding_codes import FindingCode
from runs.gate import Ask, FindingDraft
from runs.models import ChildRecord, Run, Step
from runs.protocol import pausing, permissions, releasing
from runs.protocol.leases import leased, renew
from runs.protocol.starting import Start, find_or_create, index_labels, require_own
from runs.sentences import Sentence


@dataclass(frozen=True, kw_only=True)
class ClaimRequest(Start):
    version: str = ""
    holder: str = ""
    trace_id: str = ""
    effects: list[str] | None = None
    recheck: bool = False
    replays: bool = False
    function: str = ""
    namesakes: Sequence[str] = ()
    in_run: Sequence[str] = ()


@dataclass(frozen=True)
class ClaimGrant:
    """The lease, and what replay needs."""

    run: Run
    checkpoint: store.Saved | None = None
    steps: Sequence[Step] = ()
    premises: Sequence[Premise] = ()
    released: Sequence[Premise] = ()
    resends: Sequence[Effect] = ()
    expected: Sequence[Effect] = ()
    expected_children: Sequence[ChildRecord] = ()


def claim_run(agent: Agent, claim: ClaimRequest) -> ClaimGrant:
    with write_transaction(), locked_run(find_or_create(agent, claim), agent) as txn:
        return grant(txn, agent, claim)


def grant(txn: RunTransaction, agent: Agent, claim: ClaimRequest) -> ClaimGrant:
    run = txn.run
    require_own(run, claim.function or claim.entry, claim.namesakes)
    turns.adopt(txn, claim.thread)
    reassess_if_overdue(txn)
    if run.awaited_id:
        reassess(txn)
        batches.wake_for_claim(txn)
    pausing.wake_for_claim(txn, agent)
    _require_free(txn)
    seals.admit(run, claim.seal_keys)
    restore = restore_hold.latest(run.project_id)
    restore_hold.hold_if_new(txn, restore)
    run.waiting_since_at = txn.now
    _judge_code(txn, claim)
    _leave_to_the_code(run, claim.in_run)
    if claim.recheck or run.needs_recheck:
        if run.pass_began_at:
            premises.note_unanswered(run.id, txn.now)
        run.needs_recheck, run.pass_began_at = False, None
        ask_again(txn)
    assessment = reassess(txn, Ask.CLAIM)
    if turns.suspend_if_behind(txn):
        reassess(txn)
        raise conflicts.stopped(run)
    if paused_runs.suspend_if_idle(txn, pauses.WORK):
        raise conflicts.stopped(run)
    _require_clear(txn, assessment)
    if batches.suspend_if_full(txn):
        reassess(txn)
        raise conflicts.stopped(run)
    if run.epoch:
        _reserve_for_replay(run)
    if not txn.rows.is_new:
        run.fill_from(*_payloads(run.id))
    _take(txn, claim, restore_hold.next_epoch(run, restore))
    permissions.note_profile(run, agent)
    return ClaimGrant(run) if txn.rows.is_new else _with_record(run, claim, assessment)


def _with_record(run: Run, claim: ClaimRequest, assessment: Assessment) -> ClaimGrant:
    checkpoint, steps = store.at(run), _steps(run.id)
    checkpoint_seq = checkpoint.seq if checkpoint else 0
    return ClaimGrant(
        run=run,
        checkpoint=checkpoint,
        steps=steps,
        expected=expected_effects.at_claim(run, steps, checkpoint_seq, replays=claim.replays),
        expected_children=expected_children.at_claim(run, [step.key for step in steps], checkpoint_seq),
        premises=_premises(run.id),
        released=releasing.at_claim(run, checkpoint_seq),
        resends=conflicts.resends_of(assessment),
    )


def report_version_change(agent: Agent, run_id: UUID, epoch: int, reason: str) -> Run:
    """The code finds that it cannot carry on what the run has stored. Hold it, unless a person has agreed."""
    with leased(agent, run_id, epoch) as txn:
        sentence = Sentence.from_english(printable(reason))
        draft = FindingDraft(FindingCode.VERSION_CHANGED, sentence, digest_of(reason))
        if load_run(txn.run).decision_on(draft) is None:
            conflicts.hold(txn, draft)
        return txn.run


def _leave_to_the_code(run: Run, names: Sequence[str]) -> None:
    """An earlier claim's checks, which this code can answer only once it is running."""
    if names and run.epoch:
        loaded = load_run(run)
        for subject in (*loaded.premises, *(each for each in loaded.effects if each.run_id == run.id)):
            if subject.name in names and subject.check_by == CheckBy.AGENT:
                subject.checked_in_run = True
                subject.save_changes()


def _require_free(txn: RunTransaction) -> None:
    run = txn.run
    if run.is_finished or run.status == Status.SUSPENDED:
        raise conflicts.stopped(run)
    if ends_at := txn.lease_ends_at():
        wait = (ends_at - txn.now).total_seconds()
        raise Conflict("run_busy", "Another worker holds the run's lease.", run=run, retry_after=wait)


def _judge_code(txn: RunTransaction, claim: ClaimRequest) -> None:
    run, reasons = txn.run, []
    differs = bool(run.version and claim.version and run.version != claim.version)
    if differs and "hold" in (run.policy.on_version_change, claim.policy.get("on_version_change")):
        reasons.append(f"The run began on version {run.version}, and the code is now {claim.version}.")
    if claim.effects is not None and (dropped := set(run.declared_effects) - set(claim.effects)):
        # Under another name, the same action would count as new and be sent again.
        used = run.effects.filter(name__in=dropped, attempt_count__gt=0).values_list("name", flat=True)
        if names := ", ".join(sorted(set(used))):
            reasons.append(f"The run has sent {names}, which the code no longer declares.")
    if reasons:
        draft = FindingDraft(
            FindingCode.VERSION_CHANGED,
            Sentence.of(printable(" ".join(reasons))),
            digest_of(run.epoch, reasons),
        )
        if load_run(run).decision_on(draft) is None:
            findings.add(txn, draft)


def _require_clear(txn: RunTransaction, assessment: Assessment) -> None:
    run, outstanding = txn.run, conflicts.blocking_checks(assessment)
    if run.status == Status.HELD:
        # An answer may clear the hold, but only one that this worker can give now is worth asking for.
        due = [check for check in outstanding if check.by == CheckBy.AGENT and check.due_at <= txn.now]
        conflicts.require_checked(txn, due)
    if run.status == Status.HELD or run.is_finished:
        raise conflicts.stopped(run)
    conflicts.require_checked(txn, outstanding)
    if run.status != Status.READY:
        raise conflicts.in_flight(txn, [])


def _reserve_for_replay(run: Run) -> None:
    reads.reserve_for(run.steps.filter(aside_seq=None), ["result"])
    reads.reserve_for(Premise.objects.filter(run_id=run.id).relied_on(), ["request", "value"])


def _take(txn: RunTransaction, claim: ClaimRequest, epoch: int) -> None:
    run = txn.run
    run.status, run.epoch, run.barren_claims = Status.RUNNING, epoch, run.barren_claims + 1
    run.holder, run.error, run.pass_began_at = claim.holder, "", None
    run.function = claim.function or run.function
    run.title, run.entry = claim.title or run.title, claim.entry or run.entry
    run.version = claim.version or run.version
    # An imported run has none, and a worker would restart it with the function's defaults.
    if claim.input and run.input is None:
        run.input = claim.input
    if claim.effects is not None:
        run.declared_effects = claim.effects
    if claim.labels and claim.labels != run.labels:
        run.labels = claim.labels
        index_labels(run)
    # Only now, so that a new policy can neither lift a hold nor revive a stale run.
    changed = {name: value for name, value in claim.policy.items() if value != getattr(run.policy, name)}
    run.policy_fields = run.policy_fields | claim.policy
    txn.update_expiry()
    renew(txn)
    traced: dict[str, Any] = {"trace_id": claim.trace_id} if claim.trace_id else {}
    txn.record(EventKind.CLAIMED, holder=run.holder, version=run.version, policy=changed, **traced)
    reassess(txn)
    if run.is_finished:
        raise conflicts.stopped(run)


@Query
def _payloads(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(id=run_id).only("input", "result")


@Query
def _steps(run_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, aside_seq=None).order_by("seq")


@Query
def _premises(run_id: UUID) -> QuerySet[Premise]:
    return Premise.objects.filter(run_id=run_id).relied_on().defer("baseline", "latest").order_by("seq")
