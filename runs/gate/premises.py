"""What the gate makes of a run's premises."""

from datetime import datetime

from core import sealed
from core.text import fingerprint, printable, spoken
from effects import divergence
from effects.checks import Want
from effects.words import CheckKind, EffectState
from runs.gate.facts import Ask, Cause, PremiseFacts, RunFacts, Verdict
from runs.words import Code, Status

NAMED_FIELDS = 4


def judge_premise(premise: PremiseFacts, run: RunFacts, now: datetime, ask: Ask, verdict: Verdict) -> None:
    if want := _want(premise, run, now, ask):
        verdict.wants.append(want)
    # A premise matters to a live run only when it is about to act on it.
    if run.status == Status.RUNNING and ask is not Ask.SEND:
        return

    differences = unexplained(premise, run)
    if differences or premise.foreign_change:
        if not premise.replans:
            found = fingerprint(sorted(differences.items()), premise.foreign_change)
            verdict.causes.append(
                Cause(Code.PREMISE_CHANGED, _changed(premise, differences), found, None, premise.id)
            )
        elif not premise.stale:
            verdict.replans.append(premise.id)

    if premise.failing_since_at and not premise.excused:
        limit = premise.failing_since_at + run.policy.check_wait
        verdict.turning_points.append(limit)
        if now >= limit:
            waited = spoken(run.policy.check_wait)
            message = f"{premise.label} could not be checked for {waited}, and may have changed."
            verdict.causes.append(Cause(Code.PREMISE_UNCHECKED, message, premise_id=premise.id))


def unexplained(premise: PremiseFacts, run: RunFacts) -> dict[str, str]:
    """The differences that are not, and cannot be, the run's own doing."""
    masks = list(premise.own_changes)
    for effect in run.effects:
        if effect.state in (EffectState.STARTED, EffectState.UNKNOWN):
            masks += divergence.masks_of(effect.changes, effect, premise, run.premises)
    return divergence.without(premise.differences, masks)


def _want(premise: PremiseFacts, run: RunFacts, now: datetime, ask: Ask) -> Want | None:
    seen_at = premise.tried_at if premise.excused and premise.tried_at else premise.checked_at
    acting = ask in (Ask.CLAIM, Ask.SEND)
    blocking = premise.stale or (acting and now - seen_at > run.policy.fresh)
    if not blocking and run.status == Status.RUNNING:
        return None
    return Want(
        kind=CheckKind.PREMISE,
        subject_id=premise.id,
        name=premise.name,
        by=premise.check_by,
        due_at=premise.retry_at or (now if blocking else premise.checked_at + run.policy.recheck),
        blocking=blocking,
        failing=premise.retry_at is not None,
        void_before=now - run.policy.fresh if blocking and acting else None,
    )


def _changed(premise: PremiseFacts, differences: dict[str, str]) -> str:
    if not differences:
        return f"Somebody else changed {printable(premise.resource, 100)} after the run read {premise.label}."
    fields = [printable(path, 60) for path in differences if path != divergence.WHOLE]
    more = f" and {len(fields) - NAMED_FIELDS} more" if len(fields) > NAMED_FIELDS else ""
    which = f": {', '.join(fields[:NAMED_FIELDS])}{more}" if fields else ""
    return sealed.hidden(f"{premise.label} has changed since the run read it{which}.")
