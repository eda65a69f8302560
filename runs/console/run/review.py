"""Everything that a run's page shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from effects import releases
from effects.choices import EffectState
from effects.models import Effect, Premise
from runs.choices import FINISHED, EventKind, Interruption, Status
from runs.console.diff import sides
from runs.console.diff.table import Diff, first_part
from runs.console.masking import Veil
from runs.console.run import cards, drafts, state, timeline
from runs.console.run.advice import Advice, advise
from runs.console.run.windows import Window, window
from runs.decisions import cleanup
from runs.decisions.offers import Offers, Resumption, can_clean_up
from runs.engine import history, holds, unjudged
from runs.engine.assessment import foresee
from runs.finding_codes import FindingCode
from runs.formats.trace_ids import Trace, trace_of
from runs.models import Event, Finding, Run, Wait
from runs.protocol import child_check, imported_calls, replay_check
from runs.reports import children, compared_calls, missing_watches
from runs.reports.forecast import RunForecast, forecast
from runs.reports.queue import hold_sentences

DRAWN_EVENTS = 300
LISTED_EVENTS = 12
LISTED_DECISIONS = 20
LISTED_CHECKPOINTS = 5
LISTED_CLEANUP = 100
LISTED_SECOND_ACTIONS = 10
LISTED_CLAIMS = 20
_LET_GO = (Interruption.RELEASED, Interruption.SUSPENDED, Interruption.PAUSED)
_WHY_NOT_RESUME = {
    Resumption.FINISHED: "Resume is off because the run has ended.",
    Resumption.UNJUDGED: "Resume is off because the run cannot be judged.",
    Resumption.BLOCKED: "Resume is off until everything above is settled.",
    Resumption.RUNNING: "Resume is off because the run is already running.",
    Resumption.WAITS: "Resume is off because the run goes on by itself when its wait or its pause ends.",
    Resumption.NOT_HELD: "Resume is off because nobody holds the run. It goes on by itself.",
    Resumption.HELD: "",
}


@dataclass(frozen=True)
class HistoryLine:
    event: Event
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Review:
    run: Run
    advice: Advice
    findings: list[Finding]
    offers: Offers
    holds: list[holds.Hold]
    # The one that asks whether an effect is the same call as an imported one.
    resemblance: Finding | None
    is_unjudged: bool
    is_dormant: bool
    # A LangGraph thread that it needs was erased.
    lost_thread: bool
    # What a replay that tried to finish did not ask for again.
    left_out: list[Effect]
    second_actions: list[tuple[Effect, Diff | None]]
    answered: list[Finding]
    # Where the graph of a held run stopped.
    thread: dict[str, Any]
    # Which part of each long list is shown.
    windows: dict[str, Window]
    watch_gaps: list[missing_watches.Gap]
    effects: list[cards.EffectCard]
    premises: list[cards.PremiseCard]
    released: list[Premise]
    forecast: RunForecast
    cleanup: list[cards.CleanupCard]
    cleanup_left: int
    wait: Wait | None
    parent: Run | None
    children: children.Progress
    family_holds: dict[str, str]
    can_be_checked: bool
    lease_lapsed: bool
    ending: HistoryLine | None
    stretches: list[timeline.Stretch]
    traces: list[Trace]
    recent: list[HistoryLine]
    decisions: list[HistoryLine]
    checkpoints: list[tuple[int, datetime, int | None]]

    @property
    def to_decide(self) -> list[cards.FindingCard]:
        return [
            cards.FindingCard(f, self.offers.remedies(f))
            for f in self.offers.to_decide[self.windows["findings"].span]
        ]

    @property
    def fields_elsewhere(self) -> list[str]:
        """Those of the findings that are open, but in another part of the list."""
        span = self.windows["findings"].span
        others = [*self.offers.to_decide[: span.start], *self.offers.to_decide[span.stop :]]
        return [
            *(drafts.field(drafts.ANSWER, f.id) for f in others if f.wait_id),
            *(drafts.field(drafts.RESULT, f.effect_id) for f in others if f.effect_id),
        ]

    @property
    def has_call_in_doubt(self) -> bool:
        return any(card.effect.state in (EffectState.STARTED, EffectState.UNKNOWN) for card in self.effects)

    @property
    def why_not_resume(self) -> str:
        if self.lost_thread and self.offers.resumption in (Resumption.WAITS, Resumption.NOT_HELD):
            return "Resume is off because the run cannot go on without its thread."
        return _WHY_NOT_RESUME[self.offers.resumption]

    @property
    def is_being_judged(self) -> bool:
        """Somebody may be weighing these facts, and must be told if they change."""
        return bool(self.offers.blockers or self.offers.hold or self.effects)

    @property
    def is_drawn_whole(self) -> bool:
        return self.run.seq <= DRAWN_EVENTS

    @property
    def refresh_seconds(self) -> int:
        moving = self.run.status in (Status.READY, Status.RUNNING, Status.INTERRUPTED)
        return 2 if moving or self.cleanup_left else 5


def review(run: Run, veil: Veil, query: QueryDict | None = None) -> Review:
    """`run` was read before anything here, so its evidence is never newer than what is shown."""
    loaded, verdict = foresee(run)
    now, checks = timezone.now(), cards.latest_checks(run.id)
    is_unjudged = unjudged.among(loaded.open_findings) is not None
    findings = sorted(
        run.findings.filter(closed_at=None).select_related("assignee", "wait"),
        key=lambda finding: (finding.entry.urgency, finding.opened_at, finding.id),
    )
    offers = Offers(run, findings)
    standing = holds.of_run(run.id) if offers.hold else []
    newest = run.events.defer("payload").order_by("-seq")
    events = list(newest[:DRAWN_EVENTS])
    stop = next((event for event in events if event.kind == EventKind.INTERRUPTED), None)
    ending = next((event for event in events if event.kind == EventKind.ABANDONED), None)
    to_clean, left = _cleanup(run, veil)
    checkpoints = run.checkpoints.order_by("-seq").values_list("seq", "created_at", "aside_seq")
    wait = None if run.is_finished else run.waits.filter(ended_at=None, aside_seq=None).first()
    related = Run.objects.only("key", "status")
    parent = related.filter(id=run.parent_id).first() if run.parent_id else None
    progress = children.progress(run)
    resemblance = next((finding for finding in findings if imported_calls.in_question(run, finding)), None)
    would_finish = any(
        f.code == FindingCode.REPLAY_DIVERGED
        and not (replay_check.is_about_a_call(f) or child_check.is_about_a_child(f))
        for f in findings
    )
    left_out = replay_check.left_out(run) if would_finish else Effect.objects.none()
    refused = compared_calls.second_action_seqs(run)
    answered = run.answered_questions
    about_effects = [] if is_unjudged else findings
    in_question = cards.effects_in_question(loaded, about_effects)
    released = releases.of_run(run.id).defer("value").reverse()
    query = query or QueryDict()
    windows = {
        "findings": window("panel", len(offers.to_decide), query),
        "effects": window("effects", len(in_question), query),
        "premises": window("premises", len(loaded.premises), query),
        "released": window("released", released.count(), query),
        "left_out": window("left-out", left_out.count(), query),
        "second_actions": window("second-actions", len(refused), query, LISTED_SECOND_ACTIONS),
        "answered": window("questions", answered.count(), query),
    }
    unsent = compared_calls.second_actions(run, refused[windows["second_actions"].span])[::-1]
    # Nobody should decide about an effect whose card is not on the page.
    decided = [] if is_unjudged else offers.to_decide[windows["findings"].span]
    wanted = {*in_question[windows["effects"].span], *(finding.effect_id for finding in decided)}
    lost_thread = run.status not in FINISHED and run.thread_links.filter(is_erased=True).exists()
    return Review(
        run=run,
        advice=advise(
            loaded, verdict, findings, wait, left, now, resemblance, standing, lost_thread, progress
        ),
        lost_thread=lost_thread,
        findings=findings,
        offers=offers,
        holds=standing,
        resemblance=resemblance,
        is_unjudged=is_unjudged,
        is_dormant=verdict.is_dormant,
        left_out=list(left_out[windows["left_out"].span]),
        windows=windows,
        answered=list(answered[windows["answered"].span]),
        thread=_thread(run, events, veil),
        second_actions=[
            (pair.effect, first_part(sides.of_second_action(run.id, pair), veil)) for pair in unsent
        ],
        watch_gaps=[] if is_unjudged else missing_watches.gaps_of(run),
        effects=cards.effect_cards(
            [id for id in in_question if id in wanted], about_effects, checks, veil, now
        ),
        premises=cards.premise_cards(loaded, checks, veil, windows["premises"]) if loaded.premises else [],
        released=list(released[windows["released"].span]),
        forecast=forecast(loaded, verdict),
        cleanup=to_clean,
        cleanup_left=left,
        wait=wait,
        parent=parent,
        children=progress,
        family_holds=hold_sentences(each.id for each in (parent, *progress.listed) if each),
        can_be_checked=offers.has_checks(loaded, verdict),
        lease_lapsed=stop is None or stop.data["why"] not in _LET_GO,
        ending=line(ending) if ending else None,
        stretches=timeline.stretches(events[::-1], run.finished_at or now),
        traces=_traces(run, events),
        recent=lines(events[:LISTED_EVENTS]),
        decisions=lines(newest.exclude(actor="")[:LISTED_DECISIONS]),
        checkpoints=list(checkpoints[:LISTED_CHECKPOINTS]),
    )


def _traces(run: Run, newest_first: list[Event]) -> list[Trace]:
    claims = [event for event in newest_first if event.kind == EventKind.CLAIMED][:LISTED_CLAIMS]
    if run.seq > DRAWN_EVENTS:
        # A long claim began before the part of the history that is drawn.
        claimed = run.events.filter(kind=EventKind.CLAIMED).defer("payload")
        claims = list(claimed.order_by("-seq")[:LISTED_CLAIMS])
    return [trace for event in reversed(claims) if (trace := trace_of(event))]


def _thread(run: Run, newest_first: list[Event], veil: Veil) -> dict[str, Any]:
    """Only for a held run: a moving graph would be read again at every refresh."""
    saved = next((event for event in newest_first if event.kind == EventKind.CHECKPOINT), None)
    if run.status != Status.HELD or saved is None or "thread" not in saved.data:
        return {}
    return state.after(run, [saved], veil)


def line(event: Event) -> HistoryLine:
    return lines([event])[0]


def lines(events: Iterable[Event]) -> list[HistoryLine]:
    listed = list(events)
    return list(map(HistoryLine, listed, history.sentences(listed)))


def _cleanup(run: Run, veil: Veil) -> tuple[list[cards.CleanupCard], int]:
    if not can_clean_up(run):
        return [], 0
    applied = cleanup.applied_effects(run).defer("request", "match", "result")
    left = applied.filter(undone_at=None, ticked_at=None)
    count = left.count()
    # On a long list, what is done makes room for what is not.
    listed = left if count and applied.count() > LISTED_CLEANUP else applied
    return cards.cleanup_cards(list(listed[:LISTED_CLEANUP]), veil), count
