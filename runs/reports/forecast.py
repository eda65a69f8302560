"""What the next claim of a run will meet, by the gate's own rules. Writes nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from effects.choices import EffectState
from effects.models import Effect
from effects.rules import Move
from runs.choices import Closure
from runs.engine.load_facts import LoadedRun
from runs.gate import Verdict
from runs.gate.replay import freeing
from runs.models import Finding
from runs.protocol import replay_check

LISTED = 20


@dataclass(frozen=True)
class Some:
    """A number of effects, and the latest few of them."""

    count: int
    effects: list[Effect]

    @property
    def unlisted(self) -> int:
        return self.count - len(self.effects)

    @property
    def are_tool_calls(self) -> bool:
        return all(effect.mcp_server for effect in self.effects)


@dataclass(frozen=True, kw_only=True)
class RunForecast:
    skip: Some
    # Owed, so sent when the code reaches them.
    send: Some
    resend: Some
    look_up: Some
    # In flight, or left for a person.
    unsettled: Some
    # Refused or not yet approved. The code may ask again or do without.
    left_to_agent: Some
    # These happened, and the run has asked for a call under a new key that may repeat one of them. A person
    # has still to compare the two, has found them the same, or has found them different.
    in_question: Some
    same_call: Some
    different_call: Some
    steps: int
    premises: int
    checkpoint: int | None


def forecast(loaded: LoadedRun, verdict: Verdict) -> RunForecast:
    run = loaded.run

    def moved(*moves: Move) -> Some:
        effects = [effect for effect in loaded.effects if verdict.moves[effect.id] in moves]
        return Some(len(effects), effects[-LISTED:])

    effects = run.effects.defer("request", "match", "result")

    def compared(findings: Iterable[Finding]) -> Some:
        ids = [f.effect_id for f in findings if f.effect_id and replay_check.is_about_a_call(f)]
        return _latest(effects.filter(id__in=ids)) if ids else Some(0, [])

    checkpoints = run.checkpoints.filter(aside_seq=None).order_by("-seq")
    return RunForecast(
        skip=_latest(effects.filter(state=EffectState.APPLIED)),
        send=moved(Move.SEND),
        resend=moved(Move.RESEND),
        look_up=moved(Move.LOOK_UP),
        unsettled=moved(Move.WAIT, Move.ESCALATE),
        left_to_agent=_latest(effects.filter(state=EffectState.NOT_APPLIED, owed=False)),
        in_question=compared(loaded.open_findings),
        same_call=compared(f for f in loaded.decided if f.closure == Closure.APPROVED),
        different_call=compared(f for f in loaded.decided if _frees_next_claim(f, run.epoch)),
        steps=run.steps.filter(aside_seq=None).count(),
        premises=len(loaded.premises),
        checkpoint=checkpoints.values_list("seq", flat=True).first(),
    )


def _frees_next_claim(finding: Finding, epoch: int) -> bool:
    effect = (
        finding.effect
        if finding.closure == Closure.REFUSED and replay_check.is_about_a_call(finding)
        else None
    )
    return effect is not None and finding.fingerprint == freeing(effect.name, epoch)


def _latest(effects: QuerySet[Effect]) -> Some:
    return Some(effects.count(), list(effects.order_by("-seq")[:LISTED])[::-1])
