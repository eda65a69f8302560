"""What the next claim of a run will meet, by the gate's own rules. Writes nothing."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from effects.models import Effect
from effects.rules import Move
from effects.words import EffectState
from runs.dossier import Dossier
from runs.gate import Verdict, judge

LISTED = 20


@dataclass(frozen=True)
class Some:
    """A number of effects, and the latest few of them."""

    count: int
    effects: list[Effect]

    @property
    def unlisted(self) -> int:
        return self.count - len(self.effects)


@dataclass(frozen=True, kw_only=True)
class Forecast:
    skip: Some
    # Owed, so sent when the code reaches them.
    send: Some
    resend: Some
    look_up: Some
    # In flight, or left for a person.
    unsettled: Some
    # Refused or not yet approved. The code may ask again or do without.
    left_to_agent: Some
    steps: int
    premises: int
    checkpoint: int | None


def verdict_on(dossier: Dossier, now: datetime) -> Verdict:
    return judge(dossier.facts(dossier.run.lease_expires_at), now)


def forecast(dossier: Dossier, verdict: Verdict) -> Forecast:
    run = dossier.run

    def moved(*moves: Move) -> Some:
        effects = [effect for effect in dossier.effects if verdict.moves[effect.id] in moves]
        return Some(len(effects), effects[-LISTED:])

    effects = run.effects.defer("request", "match", "result")
    checkpoints = run.checkpoints.filter(aside_seq=None).order_by("-seq")
    return Forecast(
        skip=_latest(effects.filter(state=EffectState.APPLIED)),
        send=moved(Move.SEND),
        resend=moved(Move.RESEND),
        look_up=moved(Move.LOOK_UP),
        unsettled=moved(Move.WAIT, Move.ESCALATE),
        left_to_agent=_latest(effects.filter(state=EffectState.NOT_APPLIED, owed=False)),
        steps=run.steps.filter(aside_seq=None).count(),
        premises=len(dossier.premises),
        checkpoint=checkpoints.values_list("seq", flat=True).first(),
    )


def _latest(effects: QuerySet[Effect]) -> Some:
    return Some(effects.count(), list(effects.order_by("-seq")[:LISTED])[::-1])
