"""Reads the rows that the gate needs, and turns them into its facts."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from core.sealed import holds_sealed
from effects import changes, compare, premises
from effects.choices import EffectState, OnChange, Scope
from effects.models import Change, Effect, Premise
from effects.rules import SEND_MARGIN, Doubt
from runs.choices import Closure, Status
from runs.engine.rows import Rows
from runs.finding_codes import ClearedBy, FindingCode
from runs.gate import Ask, EffectFacts, FindingDraft, PremiseFacts, RunFacts, passes
from runs.models import Finding, Run


@dataclass(frozen=True)
class LoadedRun:
    run: Run
    # Only those that are not settled for good.
    effects: list[Effect]
    premises: list[Premise]
    foreign_changes: dict[UUID, list[Change]]
    open_findings: list[Finding]
    # Findings that a person approved or refused, and that the run may meet again.
    decided: list[Finding]

    def foreign_change(self, premise: Premise) -> int:
        found = self.foreign_changes.get(premise.id)
        return found[-1].number if found else 0

    def decision_on(self, draft: FindingDraft) -> Finding | None:
        return next(
            (finding for finding in self.decided if draft_of(finding).identity == draft.identity), None
        )

    def facts(self, lease_ends_at: datetime | None) -> RunFacts:
        run = self.run
        return RunFacts(
            status=Status(run.status),
            epoch=run.epoch,
            policy=run.policy,
            expires_at=run.expires_at,
            lease_ends_at=lease_ends_at,
            wake_at=run.wake_at,
            waiting_since_at=run.waiting_since_at,
            restart_at=run.restart_at,
            barren_claims=run.barren_claims,
            last_error=run.error,
            pass_began_at=run.pass_began_at,
            effects=tuple(_effect_facts(effect, run) for effect in self.effects),
            premises=tuple(_premise_facts(p, self.foreign_change(p)) for p in self.premises),
            standing=tuple(draft_of(f) for f in self.open_findings if f.entry.cleared_by is ClearedBy.PERSON),
            approved=frozenset(draft_of(f).identity for f in self.decided if f.closure == Closure.APPROVED),
        )


def load_run(run: Run, rows: Rows | None = None) -> LoadedRun:
    """Writes nothing, so pages may call it too."""
    rows = rows or Rows(run)
    read = [] if run.is_finished else rows.premises()
    return _with(rows, read, changes.by_others(run.id, read))


def load_for_gate(rows: Rows, now: datetime, ask: Ask) -> LoadedRun:
    """As `load_run`, without those of a live run's premises that can have no part in the verdict."""
    run = rows.run
    # How long a pass may last depends on every answer to it.
    if run.status == Status.RUNNING and run.pass_began_at is None:
        first = rows.foremost_premises()
        read = sorted(first, key=lambda premise: premise.seq)
        looks = ask.rests_on_premises
        if len(first) < premises.FOREMOST:
            return _with(rows, read, changes.by_others(run.id, read) if looks else {})
        if _speak_for_the_rest(first, run, now, looks=looks):
            return _with(rows, read, {})
    return load_run(run, rows)


def _speak_for_the_rest(first: list[Premise], run: Run, now: datetime, *, looks: bool) -> bool:
    """The rest are as calm as the last of these, and were seen no earlier."""
    # Whether a difference is the run's own doing can depend on the keys of all the others.
    if not vars(first[-1])["is_calm"] or any(premise.differences for premise in first):
        return False
    if not looks:
        return True
    return passes.is_recent(first[-1].checked_at, run.policy, now) and not changes.any_by_others(run.id)


def _with(rows: Rows, read: list[Premise], foreign_changes: dict[UUID, list[Change]]) -> LoadedRun:
    findings = rows.findings()
    return LoadedRun(
        run=rows.run,
        effects=rows.open_effects(),
        premises=read,
        foreign_changes=foreign_changes,
        open_findings=[finding for finding in findings if finding.closed_at is None],
        decided=[finding for finding in findings if finding.closed_at is not None],
    )


def draft_of(finding: Finding) -> FindingDraft:
    subjects = finding.effect_id, finding.premise_id, finding.wait_id
    return FindingDraft(FindingCode(finding.code), finding.sentence, finding.fingerprint, *subjects)


def _effect_facts(effect: Effect, run: Run) -> EffectFacts:
    request = effect.request if effect.changes and effect.state == EffectState.UNKNOWN else None
    return EffectFacts(
        id=effect.id,
        name=effect.name,
        key=tuple(effect.key),
        title=effect.title,
        state=EffectState(effect.state),
        in_flight=effect.in_flight,
        sent_by_another_run=effect.run_id != run.id,
        project_wide=effect.scope == Scope.PROJECT,
        owed=effect.owed,
        result_missing=effect.result_missing,
        result_fault=effect.result_fault,
        attempt_count=effect.attempt_count,
        resource=effect.resource,
        changes=tuple(effect.changes),
        asks_for=compare.fields_of(request.load()) if request and not holds_sealed(request) else {},
        check_by=effect.check_by,
        in_run=effect.checked_in_run and effect.run_id == run.id,
        tried_at=effect.tried_at,
        retry_at=effect.retry_at,
        doubt=_doubt(effect) if effect.state == EffectState.UNKNOWN else None,
    )


def _doubt(effect: Effect) -> Doubt:
    assert effect.unknown_at is not None
    assert effect.settles_at is not None
    window_end = effect.key_expires_at if effect.resends_left else None
    # A resend can take as long to arrive as the first send could.
    margin = max(SEND_MARGIN, timedelta(seconds=effect.settle_seconds))
    return Doubt(
        unknown_at=effect.unknown_at,
        settles_at=effect.settles_at,
        can_look_up=bool(effect.check_by),
        looked_up=effect.tried_at is not None,
        seen_absent=effect.seen_absent,
        resend_until=window_end - margin if window_end else None,
    )


def _premise_facts(premise: Premise, foreign_change: int) -> PremiseFacts:
    return PremiseFacts(
        id=premise.id,
        name=premise.name,
        key=tuple(premise.key),
        title=premise.title,
        resource=premise.resource,
        replans=premise.on_change == OnChange.REPLAN,
        differences=premise.differences,
        own_changes=tuple(premise.own_changes),
        unaccounted=tuple(premise.unaccounted),
        foreign_change=foreign_change,
        check_by=premise.check_by,
        checked_at=premise.checked_at,
        tried_at=premise.tried_at,
        retry_at=premise.retry_at,
        failing_since_at=premise.failing_since_at,
        stale=premise.stale,
        excused=premise.excused,
        in_run=premise.checked_in_run,
    )
