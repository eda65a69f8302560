"""Puts a run through the gate, and writes down what follows: status, findings, checks and evidence."""

from dataclasses import dataclass
from uuid import UUID

from django.utils import timezone

from core.text import digest_of
from effects import checks, premises
from effects.models import Check
from runs.choices import EventKind, Interruption, Status
from runs.engine import batches, effect_changed, findings, lifecycle, unjudged, wake
from runs.engine.enqueue import prompt_probes, prompt_summons
from runs.engine.load_facts import LoadedRun, load_for_gate, load_run
from runs.engine.replanning import replan
from runs.engine.transaction import RunTransaction, locked_run
from runs.gate import Ask, Verdict, judge
from runs.models import Finding, Run


@dataclass(frozen=True)
class Assessment:
    loaded: LoadedRun
    verdict: Verdict
    findings: list[Finding]
    checks: list[Check]
    replanned: bool


def reassess(txn: RunTransaction, ask: Ask = Ask.NOTHING) -> Assessment:
    """Judge the run until the verdict asks for no further transition. If that fails, hold it."""
    with unjudged.held_on_failure(txn):
        return _assess(txn, ask)
    loaded, verdict = unjudged.what_is_known(txn.run)
    return Assessment(loaded, verdict, loaded.open_findings, [], replanned=False)


def _assess(txn: RunTransaction, ask: Ask) -> Assessment:
    run = txn.run
    _end_lapsed_lease(txn)
    batches.before_judging(txn)
    wake.wake_if_due(txn)
    if run.has_shares and not run.is_finished:
        premises.note_shared_effects(run.id, txn.now, run.live_epoch)
    elif run.has_shares:
        effect_changed.note_shared_news(run)
    replanned = False
    while True:
        loaded = load_for_gate(txn.rows, txn.now, ask)
        if failed_before := unjudged.among(loaded.open_findings):
            unjudged.recover(txn, failed_before)
            continue
        live = run.status == Status.RUNNING
        if not live or ask is Ask.SEND:
            _notice_changes(txn, loaded)
        verdict = judge(loaded.facts(txn.lease_ends_at()), txn.now, ask)
        if verdict.expired and verdict.is_dormant:
            lifecycle.complete(txn, None)
        elif verdict.expired:
            lifecycle.expire(txn)
        elif verdict.replans:
            replanned = True
            replan(txn, [premise for premise in loaded.premises if premise.id in verdict.replans])
            if live:
                lifecycle.interrupt(txn, Interruption.REPLANNED)
        elif live and verdict.status == Status.HELD:
            findings.sync(txn, loaded.open_findings, verdict.findings)
            lifecycle.interrupt(txn, Interruption.HELD)
        else:
            return _write(txn, loaded, verdict, replanned=replanned)
        if live or run.is_finished:
            ask = Ask.NOTHING


def reassess_if_overdue(txn: RunTransaction) -> None:
    """Apply what time alone has done to the run. Cheap when that is nothing."""
    run = txn.run
    if (
        txn.now >= min(filter(None, (run.lease_expires_at, run.wake_at, run.expires_at)))
        and not run.is_finished
    ):
        reassess(txn)


def ask_again(txn: RunTransaction) -> None:
    """Make every premise and doubtful effect due for a look now, however its last one went."""
    with unjudged.held_on_failure(txn):
        loaded = load_run(txn.run, txn.rows)
        for subject in (*loaded.premises, *loaded.effects):
            checks.hurry(subject)
        premises.doubt(loaded.premises, txn.now)


def reassess_if_due(run_id: UUID, *, serving: bool = True) -> Run:
    """Reassess the run if it is still due."""
    with locked_run(run_id, serving=serving) as txn:
        if txn.run.due_at is not None and txn.run.due_at <= txn.now:
            reassess(txn)
        return txn.run


def current(run: Run) -> Run:
    """The run as the gate sees it now, so that no reader depends on the sweep."""
    return reassess_if_due(run.id) if run.due_at is not None and run.due_at <= timezone.now() else run


def foresee(run: Run) -> tuple[LoadedRun, Verdict]:
    """The gate's answer for a reader. It writes nothing, unless it finds that the run cannot be judged."""
    try:
        loaded = load_run(run)
        if not unjudged.among(loaded.open_findings):
            return loaded, judge(loaded.facts(run.lease_expires_at), timezone.now())
    except unjudged.NOT_ITS_FAULT:
        raise
    except Exception:
        if not (run.is_finished or unjudged.among(run.open_findings)):
            with locked_run(run.id) as txn:
                reassess(txn)
            run.refresh_from_db()
            vars(run).pop("open_findings")
    return unjudged.what_is_known(run)


def _end_lapsed_lease(txn: RunTransaction) -> None:
    ends_at = txn.lease_ends_at()
    if ends_at is not None and txn.now >= ends_at:
        lifecycle.interrupt(txn, Interruption.LAPSED)


def _notice_changes(txn: RunTransaction, loaded: LoadedRun) -> None:
    for premise in loaded.premises:
        if (number := loaded.foreign_change(premise)) > premise.noticed_change:
            premises.notice(premise, number, txn.now)


def _write(txn: RunTransaction, loaded: LoadedRun, verdict: Verdict, *, replanned: bool) -> Assessment:
    run, now = txn.run, txn.now
    open_findings = findings.sync(txn, loaded.open_findings, verdict.findings)
    # The need for a fresh look must outlast the request that showed it.
    needed = {want.subject_id for want in verdict.blocking_wants}
    for premise in loaded.premises:
        if premise.id in needed:
            premise.stale = True
            premise.save_changes()
    if verdict.begins_pass:
        run.pass_began_at = now
        premises.note_unanswered(run.id, now)
    open_checks = checks.sync(run.id, run.agent_id, txn.rows.open_checks(), verdict.wants, now)
    prompt_probes(txn, open_checks)
    take_verdict(txn, verdict)
    batches.after_judging(txn)
    return Assessment(loaded, verdict, open_findings, open_checks, replanned)


def take_verdict(txn: RunTransaction, verdict: Verdict) -> None:
    """What a verdict changes in the run itself and in its history."""
    run, now = txn.run, txn.now
    if verdict.status != run.status:
        run.status, run.waiting_since_at = verdict.status, now
        txn.record(EventKind.STATUS_CHANGED, status=verdict.status)
        prompt_summons(txn)
    if verdict.expiring and run.warned_at is None:
        txn.record(EventKind.EXPIRY_WARNED, expires_at=run.expires_at.isoformat())
    run.warned_at = (run.warned_at or now) if verdict.expiring else None
    run.facts_digest = digest_of(verdict.evidence)
    run.due_at = min(verdict.turning_points, default=None)
