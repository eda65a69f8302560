"""Everything that a run's page shows."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from effects.models import Effect
from runs import cleanup, history
from runs.console import cards, timeline
from runs.console.advice import Advice, advise
from runs.console.masking import Veil
from runs.decisions import blockers
from runs.dossier import gather
from runs.forecast import Forecast, forecast, verdict_on
from runs.importing import calls
from runs.models import Event, Finding, Run, Wait
from runs.queue import SEVERITY
from runs.words import Code, Interruption, Kind, Status

DRAWN_EVENTS = 300
LISTED_EVENTS = 12
LISTED_DECISIONS = 20
LISTED_CHECKPOINTS = 5
LISTED_CLEANUP = 100
LISTED_CHILDREN = 10


@dataclass(frozen=True)
class Line:
    event: Event
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Review:
    run: Run
    advice: Advice
    findings: list[Finding]
    # The one that asks whether an effect is the same call as an imported one.
    resemblance: Finding | None
    effects: list[cards.EffectCard]
    premises: list[cards.PremiseCard]
    forecast: Forecast
    cleanup: list[tuple[Effect, str]]
    cleanup_left: int
    wait: Wait | None
    parent: Run | None
    children: list[Run]
    can_be_checked: bool
    lease_lapsed: bool
    ending: Line | None
    stretches: list[timeline.Stretch]
    recent: list[Line]
    decisions: list[Line]
    checkpoints: list[tuple[int, datetime, int | None]]

    @property
    def blockers(self) -> list[Finding]:
        return blockers(self.findings)

    @property
    def hold(self) -> Finding | None:
        return next((f for f in self.findings if f.code == Code.OPERATOR_HOLD), None)

    @property
    def offers_resume(self) -> bool:
        """Settling the one finding that is left would leave the run waiting only for Resume."""
        if self.run.is_finished or len(self.blockers) != 1:
            return False
        return self.hold is not None or self.blockers[0].code != Code.APPROVAL_NEEDED

    @property
    def why_not_resume(self) -> str:
        if self.blockers:
            return "Resume is off until everything above is settled."
        if self.run.status == Status.RUNNING:
            return "Resume is off because the run is already running."
        if self.wait and not self.hold:
            return "Resume is off because the run goes on by itself when its wait ends."
        return "" if self.hold else "Resume is off because nobody holds the run. It goes on by itself."

    @property
    def is_being_judged(self) -> bool:
        """Somebody may be weighing these facts, and must be told if they change."""
        return bool(self.blockers or self.hold or self.effects)

    @property
    def is_drawn_whole(self) -> bool:
        return self.run.seq <= DRAWN_EVENTS

    @property
    def refresh_seconds(self) -> int:
        moving = self.run.status in (Status.READY, Status.RUNNING, Status.INTERRUPTED)
        return 2 if moving or self.cleanup_left else 5


def review(run: Run, veil: Veil) -> Review:
    """`run` was read before anything here, so its evidence is never newer than what is shown."""
    now, dossier = timezone.now(), gather(run)
    verdict, checks = verdict_on(dossier, now), cards.latest_checks(run.id)
    findings = sorted(
        run.findings.filter(closed_at=None).select_related("assignee", "wait"),
        key=lambda finding: (SEVERITY.index(Code(finding.code)), finding.opened_at, finding.id),
    )
    newest = run.events.defer("payload").order_by("-seq")
    events = list(newest[:DRAWN_EVENTS])
    stop = next((event for event in events if event.kind == Kind.INTERRUPTED), None)
    ending = next((event for event in events if event.kind == Kind.ABANDONED), None)
    to_clean, left = _cleanup(run, veil)
    checkpoints = run.checkpoints.order_by("-seq").values_list("seq", "created_at", "aside_seq")
    wait = None if run.is_finished else run.waits.filter(ended_at=None, aside_seq=None).first()
    related = Run.objects.only("key", "status")
    resemblance = next((finding for finding in findings if calls.in_question(run, finding)), None)
    return Review(
        run=run,
        advice=advise(dossier, verdict, findings, wait, left, now, resemblance),
        findings=findings,
        resemblance=resemblance,
        effects=cards.effect_cards(dossier, findings, checks, veil, now),
        premises=cards.premise_cards(dossier, checks, veil),
        forecast=forecast(dossier, verdict),
        cleanup=to_clean,
        cleanup_left=left,
        wait=wait,
        parent=related.filter(id=run.parent_id).first() if run.parent_id else None,
        children=list(related.filter(parent=run).order_by("-created_at")[:LISTED_CHILDREN]),
        can_be_checked=bool(dossier.premises or verdict.wants),
        lease_lapsed=stop is None or stop.data["why"] not in (Interruption.RELEASED, Interruption.SUSPENDED),
        ending=line(ending) if ending else None,
        stretches=timeline.stretches(events[::-1], run.finished_at or now),
        recent=[line(event) for event in events[:LISTED_EVENTS]],
        decisions=[line(event) for event in newest.exclude(actor="")[:LISTED_DECISIONS]],
        checkpoints=list(checkpoints[:LISTED_CHECKPOINTS]),
    )


def line(event: Event) -> Line:
    return Line(event, history.sentence(event))


def _cleanup(run: Run, veil: Veil) -> tuple[list[tuple[Effect, str]], int]:
    if run.status != Status.ABANDONED:
        return [], 0
    applied = cleanup.applied_effects(run).defer("request", "match", "result")
    left = applied.filter(undone_at=None, ticked_at=None)
    count = left.count()
    # On a long list, what is done makes room for what is not.
    listed = left if count and applied.count() > LISTED_CLEANUP else applied
    return [(effect, cards.provider_link(effect, veil)) for effect in listed[:LISTED_CLEANUP]], count
