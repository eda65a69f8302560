"""The top of a run's page: one sentence, and what to do about it. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.text import counted, spoken
from effects import titles
from effects.rules import Move
from runs.choices import Status, WaitKind
from runs.console import wording
from runs.decisions.offers import Offers
from runs.engine import holds
from runs.engine.load_facts import LoadedRun
from runs.finding_codes import FindingCode
from runs.gate import Verdict
from runs.models import Finding, Run, Wait
from runs.protocol import replay_check
from runs.reports.children import Progress

# A worker polls every few seconds, so one that was coming would have come.
PATIENCE = timedelta(seconds=15)
HEADLINE_CHARS = 200


@dataclass(frozen=True)
class Advice:
    sentence: str
    action: str
    reason: str
    tone: str
    # Under a person's hold: who holds the run, and the most serious other finding.
    holders: str = ""
    also: str = ""


def advise(
    loaded: LoadedRun,
    verdict: Verdict,
    findings: Sequence[Finding],
    wait: Wait | None,
    to_clean: int,
    now: datetime,
    resemblance: Finding | None = None,
    standing: Sequence[holds.Hold] = (),
    lost_thread: bool = False,
    children: Progress | None = None,
) -> Advice:
    """`findings` come most severe first."""
    run = loaded.run
    if standing:
        return _held(standing, Offers(run, findings).blockers)
    if lost_thread:
        reason = "Its graph will fail at its next save. Look at what it has done, and start a new run."
        return Advice("The run cannot go on, because its thread was erased.", "Abandon it.", reason, "bad")
    if first := next((finding for finding in findings if finding.code != FindingCode.UNCLAIMED), None):
        words = wording.RESEMBLANCE if first is resemblance else wording.of(first)
        words = wording.REPEAT if replay_check.is_about_a_call(first) else words
        if any(effect.id == first.effect_id and effect.mcp_server for effect in loaded.effects):
            words = wording.of_tool_call(first, words)
        return Advice(wording.headline(first), words.action, words.reason, words.tone)
    if run.status == Status.COMPLETED:
        return Advice("The run completed.", "", "", "good")
    if run.status == Status.ABANDONED:
        return _abandoned(run, to_clean)
    if run.paused_effect is not None:
        return _paused(run)
    if run.is_in_line:
        reason = (
            f"They run {run.concurrency} at a time, and not while the parent is held. "
            "It does not grow stale meanwhile."
        )
        return Advice(
            "The run waits for a place among its parent's children.", "Nothing to do.", reason, "info"
        )
    if children and children.is_awaited:
        return _waits_for_children(children.need_person)
    if run.awaited_id:
        reason = (
            "It goes on by itself when that run is completed or abandoned, and needs no process meanwhile."
        )
        what = "an earlier turn of its conversation" if run.thread and not run.epoch else "another run to end"
        return Advice(f"The run waits for {what}.", "Nothing to do for this run.", reason, "info")
    if run.status == Status.SUSPENDED and wait:
        return _suspended(wait, now)
    if run.status == Status.RUNNING:
        return Advice("The run is running.", "Nothing to do.", "A worker holds its lease.", "info")
    if wording.is_guards(run):
        reason = "It goes on when the host next calls a tool that writes, and needs no worker."
        return Advice("The run waits for its MCP host.", "Use the host as usual.", reason, "info")
    due = [want.due_at for want in verdict.blocking_wants if not want.failing]
    needed_at = run.restart_at if run.status == Status.READY else min(due, default=now)
    if findings or now - max(run.waiting_since_at, needed_at) > PATIENCE:
        return _nobody_came(run)
    if run.status == Status.READY:
        reason = "This page follows the run, and will say if no worker comes."
        return Advice(
            "The run is safe to continue, and waits for a worker.", "Nothing to do.", reason, "good"
        )
    doubtful = [e for e in loaded.effects if verdict.moves[e.id] in (Move.LOOK_UP, Move.WAIT)]
    if doubtful:
        sentence = f"Safepoint is finding out whether “{doubtful[0].title}” happened."
    else:
        sentence = "Safepoint is checking that what the run read still holds."
    reason = "It goes on by itself if the answers are good, and comes to the queue if they are not."
    return Advice(sentence, "Nothing to do yet.", reason, "info")


def _held(standing: Sequence[holds.Hold], blockers: Sequence[Finding]) -> Advice:
    who, said = holds.holders(standing), str(holds.sentence(standing))
    return Advice(
        said if len(said) <= HEADLINE_CHARS else f"{who} stopped the run.",
        f"Leave it stopped until the hold by {who} is no longer needed.",
        "No other decision lifts a person's hold.",
        "warn",
        holders=who,
        also=wording.headline(blockers[0]) if blockers else "",
    )


def _waits_for_children(in_need: int) -> Advice:
    reason = "It goes on by itself when each is completed or abandoned, and needs no process meanwhile."
    if not in_need:
        return Advice("The run waits for its children.", "Nothing to do.", reason, "info")
    sentence = f"The run waits for its children, of which {in_need:,} need{'s' * (in_need == 1)} a person."
    return Advice(sentence, "See to those, below.", reason, "warn")


def _paused(run: Run) -> Advice:
    if run.wake_at:
        reason = "Runs go on a few at a time, so that the provider is not flooded."
        return Advice(
            "The pause was lifted, and the run waits for its turn.", "Nothing to do.", reason, "good"
        )
    where = f"before it sends {run.paused_effect}" if run.paused_effect else "with the rest of its agent"
    reason = "It goes on by itself when the pause is lifted, and does not grow stale meanwhile."
    return Advice(f"The run is paused {where}.", "Nothing to do for this run.", reason, "info")


def _suspended(wait: Wait, now: datetime) -> Advice:
    left = spoken(wait.wake_at - now) if wait.wake_at else ""
    reason = "It needs no process meanwhile, and its premises are checked before it goes on."
    if wait.kind == WaitKind.RETRY:
        sentence = f"The provider refused “{titles.of_label(wait.label)}” for now. The next try is in {left}."
        return Advice(sentence, "Nothing to do.", reason, "info")
    if not wait.signal:
        return Advice(f"The run is asleep, and wakes in {left}.", "Nothing to do.", reason, "info")
    limit = f" It stops waiting in {left}." if left else ""
    sentence = f"The run waits for the signal “{wait.signal}”."
    return Advice(sentence, "Nothing to do, unless the signal was lost.", reason + limit, "info")


def _abandoned(run: Run, to_clean: int) -> Advice:
    if run.acknowledged_at:
        return Advice("The run was abandoned, and that has been acknowledged.", "", "", "quiet")
    if not to_clean:
        reason = "Nothing is left to clean up. Acknowledging takes it off the list."
        return Advice("The run was abandoned.", "Acknowledge it.", reason, "quiet")
    return Advice(
        f"The run was abandoned half done, with {counted(to_clean, 'effect')} still in place.",
        "Undo or tick off each effect, then acknowledge.",
        "The run will never continue, so nothing else will finish or reverse its work.",
        "warn",
    )


def _nobody_came(run: Run) -> Advice:
    task = "continue the run" if run.status == Status.READY else "answer the run's checks"
    if run.entry:
        action = "Start “safepoint worker” in the agent's environment."
        reason = "The run needs no decision, only a process to carry it on."
    else:
        action = "Run the agent's program again with the same key."
        reason = "The run names no function, so a worker cannot restart it."
    return Advice(f"No worker has come to {task}.", action, reason, "warn")
