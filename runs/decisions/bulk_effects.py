"""Carries out what a reconciliation found about one run's effects, as one step of a bulk job."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from core.errors import Refusal
from core.payloads import Payload
from core.text import digest_of
from effects.choices import EffectState
from effects.models import Effect
from runs.choices import EventKind
from runs.decisions import bulk, resolving
from runs.decisions.bulk import Outcome, Plan
from runs.engine import effect_changed, holds
from runs.engine.assessment import reassess
from runs.engine.evidence import Decision, require_evidence
from runs.engine.transaction import RunTransaction, locked_run
from runs.models import BulkItem, Finding, Run
from runs.sentences import Sentence, title

Verdict = BulkItem.Verdict
_SAID = {
    Verdict.APPLIED: "It happened.",
    Verdict.NOT_APPLIED: "It did not happen.",
    Verdict.CONTRADICTED: "The record is contradicted, so a person must look at it.",
}
_SENT_AGAIN = "If you approve, it may be sent again. "


def item(run: Run, effect: Effect, verdict: str, note: str, result: Payload | None = None) -> BulkItem:
    """`run` and `effect` are as they were previewed. `note` outlives erasure, so it must quote no data."""
    return BulkItem(
        run_id=run.id,
        evidence=_evidence(run, effect),
        plan=Plan.INCLUDED,
        effect_id=effect.id,
        verdict=Verdict(verdict),
        note=note,
        result=result,
    )


def decide(items: Sequence[BulkItem], decision: Decision, *, resume: bool) -> list[tuple[Outcome, str]]:
    """All are compared with their evidence first, because settling one changes that of the others."""
    outcomes: dict[int, tuple[Outcome, str]] = {}
    with locked_run(items[0].run_id, decision.by) as txn:
        about: dict[UUID | None, list[Finding]] = defaultdict(list)
        for finding in reassess(txn).findings:
            about[finding.effect_id].append(finding)
        effects = Effect.objects.in_bulk([each.effect_id for each in items])
        moved = {each.id for each in items if each.evidence != _evidence(txn.run, effects[each.effect_id])}
        stale = _why_stale(txn, decision) if moved else ""
        decision = replace(decision, evidence=txn.run.evidence)
        settled = []
        for each in items:
            effect = effects[each.effect_id]
            noted = replace(decision, note=f"{each.note} {decision.note}".strip())
            outcomes[each.id] = Outcome.DONE, _SAID[Verdict(each.verdict)]
            if each.verdict == Verdict.CONTRADICTED:
                # A brake, like Hold: it must also work on a run that has moved on since.
                _contradict(txn, effect, noted, each.note)
            elif why := stale if each.id in moved else _settle(txn, effect, about[effect.id], noted, each):
                outcomes[each.id] = Outcome.REFUSED, why
            else:
                settled.append(each.id)
        if settled:
            holds.await_resume(txn, f"{decision.actor} reconciled an effect.")
        reassess(txn)
    if resume and settled and not txn.run.is_finished:
        then = bulk.then_resume(txn.run, decision)
        outcomes |= {id: (Outcome.DONE, f"{outcomes[id][1]} {then}") for id in settled}
    return list(outcomes.values())


def _evidence(run: Run, effect: Effect) -> str:
    """It changes with any decision about the run, any news of its effects, and a new send of this one.

    The run's own token would also change when the job settles another run's effect on a resource that this
    run has read, so that only the first of them could be settled.
    """
    return digest_of(run.revision, effect.id, effect.state, effect.attempt_number)


def _why_stale(txn: RunTransaction, decision: Decision) -> str:
    try:
        require_evidence(txn, decision)
    except Refusal as refusal:
        return str(refusal)
    return ""


def _settle(
    txn: RunTransaction, effect: Effect, findings: list[Finding], decision: Decision, found: BulkItem
) -> str:
    """Return why it is refused, if it is."""
    # A sealed run takes no row. If its function declares no result either, nothing is lacking.
    is_missing = found.result is None and bool(effect.shape or not txn.run.seal)
    try:
        resolving.take_word(
            txn, effect, findings, decision, found.verdict, found.result, result_missing=is_missing
        )
    except Refusal as refusal:
        return str(refusal)
    return ""


def _contradict(txn: RunTransaction, effect: Effect, decision: Decision, found: str) -> None:
    txn.record(EventKind.NOTED, actor=decision.actor, note=f"{effect.label}: {decision.note}")
    may_be_sent = effect.state == EffectState.NOT_APPLIED and not txn.run.is_finished
    danger = _SENT_AGAIN if may_be_sent else ""
    said = Sentence.of(title(effect.title), f" is contradicted by the provider's records. {danger}{found}")
    effect_changed.contradict(txn, effect, said)
    txn.run.revision += 1
