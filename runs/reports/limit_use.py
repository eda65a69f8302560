"""How much of each limit is used, for people. It brings the tallies up to date, and changes nothing else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import reduce
from uuid import UUID

from django.db.models import F
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily

from core.db.transactions import cursor_transaction, write_transaction
from core.models import Agent, Profile
from core.sealed import holds_sealed
from core.text import printable
from effects.choices import EffectState
from effects.models import Effect
from runs.engine import tallies
from runs.gate.limits import EXACT, Limit, Per, Use, written
from runs.models import Finding, Run
from runs.reports import effect_names

# A limit per run is shown for the fullest of this many of the newest unfinished runs.
COMPARED_RUNS = 100
SAMPLED_SENDS = 20


@dataclass(frozen=True)
class Standing:
    agent: Agent
    use: Use
    # For a limit per run: the run that `use` is about.
    run_id: UUID | None
    # Why the limit may guard nothing.
    warning: str


@dataclass(frozen=True)
class Asked:
    """A held send against one limit, as things stand now."""

    use: Use
    amount: Decimal | None

    @property
    def fits(self) -> bool:
        return self.use.admits(self.amount)

    @property
    def in_words(self) -> str:
        if self.amount is None:
            return "This send's amount cannot be read as a number, 0 or more."
        return f"This send asks for {written(self.amount)}."


def of_agent(agent: Agent) -> list[Standing]:
    limits = tallies.limits_of(agent)
    if not limits:
        return []
    known = effect_names.recent(agent)
    unfinished = Run.objects.filter(agent=agent, finished_at=None).order_by("-created_at")
    runs = list(unfinished.values_list("id", flat=True)[:COMPARED_RUNS])
    return [Standing(agent, *_use(agent, limit, runs), _warning(agent, limit, known)) for limit in limits]


def asked_by(finding: Finding) -> list[Asked]:
    """For a finding of `limit_reached`."""
    assert finding.effect_id is not None
    agent, request = finding.run.agent, finding.payload and finding.payload.load()
    name = Effect.objects.filter(id=finding.effect_id).values_list("name", flat=True).get()
    covering = [limit for limit in tallies.limits_of(agent) if limit.covers(name)]
    return [Asked(_use(agent, limit, [finding.run_id])[0], limit.amount_in(request)) for limit in covering]


def gauges(now: datetime) -> Iterator[GaugeMetricFamily]:
    labels = ["project", "agent", "effect", "per", "sum"]
    used = GaugeMetricFamily("safepoint_limit_used", "How much of a limit over time is used.", labels=labels)
    most = GaugeMetricFamily("safepoint_limit_at_most", "How much that limit allows.", labels=labels)
    limited = Profile.objects.filter(version=F("agent__profile_version")).exclude(limits=[])
    for agent in Agent.objects.filter(id__in=limited.values("agent")).select_related("project"):
        for limit in tallies.limits_of(agent):
            if limit.per is not Per.RUN:
                named = [agent.project.name, agent.name, limit.effect, limit.per, limit.sum]
                used.add_metric(named, float(_over_time(agent, limit, now).used))
                most.add_metric(named, float(limit.at_most))
    yield from (used, most)


def _use(agent: Agent, limit: Limit, runs: Sequence[UUID]) -> tuple[Use, UUID | None]:
    if limit.per is not Per.RUN:
        return _over_time(agent, limit, timezone.now()), None
    # From the ledger, since a run's tally is written only under that run's lock.
    sent = Effect.objects.filter(run_id__in=runs).exclude(state=EffectState.NOT_APPLIED)
    names = [name for name in sent.values_list("name", flat=True).distinct() if limit.covers(name)]
    amounts = defaultdict(list)
    covered = sent.filter(name__in=names).only("run_id", *(["request"] if limit.sum else []))
    with cursor_transaction():
        for effect in covered.iterator(20):
            request = effect.request if limit.sum else None
            amounts[effect.run_id].append(limit.amount_in(request and request.load()))
    uses = [
        (Use(limit, reduce(EXACT.add, filter(None, each), Decimal(0)), each.count(None)), run_id)
        for run_id, each in amounts.items()
    ]
    return max(uses, key=lambda pair: pair[0].used, default=(Use(limit), None))


def _over_time(agent: Agent, limit: Limit, now: datetime) -> Use:
    with write_transaction():
        return tallies.Count(agent, limit, now).use


def _warning(agent: Agent, limit: Limit, known: set[str]) -> str:
    """It is not refused, since a limit may come before its effect."""
    names = [name for name in known if limit.covers(name)]
    if not names:
        name = printable(limit.effect)
        return f"The agent's latest runs have no effect that matches {name}. Check the spelling."
    if not limit.sum:
        return ""
    latest = Effect.objects.filter(agent=agent, name__in=names).exclude(request=None).order_by("-created_at")
    requests = list(latest.values_list("request", flat=True)[:SAMPLED_SENDS])
    if not requests or any(request and limit.amount_in(request.load()) is not None for request in requests):
        return ""
    why = "are sealed" if any(map(holds_sealed, requests)) else f"have no number in {printable(limit.sum)}"
    return f"The latest requests for this effect {why}, so every such send will be held."
