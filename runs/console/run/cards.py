"""The findings, the doubtful effects and the premises of a run, ready to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit
from uuid import UUID

from django.db.models import Prefetch, prefetch_related_objects

from core.http.limits import reads
from effects.changes import SHOWN_CHANGES
from effects.choices import CheckOutcome, EffectState
from effects.models import Attempt, Change, Check, Effect, Premise
from runs.console import tool_calls
from runs.console.diff import sides
from runs.console.diff.table import Diff, first_part
from runs.console.masking import Veil
from runs.console.run.windows import Window
from runs.decisions import cleanup, offers
from runs.engine.load_facts import LoadedRun
from runs.finding_codes import FindingCode, Remedy
from runs.gate.premises import unexplained
from runs.gate.sending import ABOUT_A_SEND
from runs.models import Finding
from runs.protocol import child_check, replay_check
from runs.reports import limit_use

LINK_CHARS = 2000


@dataclass(frozen=True)
class FindingCard:
    finding: Finding
    remedies: set[Remedy]

    @property
    def is_about_replay(self) -> bool:
        return self.finding.code == FindingCode.REPLAY_DIVERGED

    @property
    def is_about_a_child(self) -> bool:
        return child_check.is_about_a_child(self.finding)

    @property
    def stresses_approval(self) -> bool:
        """For an unchecked premise the advice is to check again."""
        return self.finding.code != FindingCode.PREMISE_UNCHECKED


@dataclass(frozen=True, kw_only=True)
class CleanupCard:
    effect: Effect
    link: str
    # Of an MCP call.
    arguments: list[str]
    can_undo: bool
    can_tick_off: bool


@dataclass(frozen=True, kw_only=True)
class EffectCard:
    effect: Effect
    findings: list[Finding]
    link: str
    # It holds the request that waits for approval, which may be newer than the effect's.
    approval: Finding | None
    # What the run now asks for, against what it asked for first.
    mismatch: Diff | None
    # A call under a new key that may repeat it.
    repeat: Diff | None
    # If a limit stopped it: how it stands with each limit now.
    limits: list[limit_use.Asked] | None
    check: Check | None
    is_settling: bool

    @property
    def can_be_resolved(self) -> bool:
        return offers.can_resolve(self.effect)

    @property
    def is_escalated(self) -> bool:
        return any(Remedy.RESOLVE in finding.entry.remedies for finding in self.findings)

    @property
    def is_for_approval(self) -> bool:
        return any(finding.code in ABOUT_A_SEND for finding in self.findings)


@dataclass(frozen=True, kw_only=True)
class PremiseCard:
    premise: Premise
    # changed, unchecked, accepted or unchanged
    state: str
    diff: Diff | None
    # What the code is given is no longer what the world is compared with.
    is_given_older: bool
    check: Check | None
    foreign_changes: list[Change]

    @property
    def changes(self) -> list[Change]:
        """An effect is logged at its start and at its outcome, but is one change to a person."""
        last = {change.effect_id or change.number: change for change in self.foreign_changes}
        shown = sorted(last.values(), key=lambda change: change.number)
        effects = Effect.objects.defer("request", "match", "result")
        prefetch_related_objects(shown, Prefetch("effect", effects))
        return shown

    @property
    def may_be_own_doing(self) -> list[str]:
        """Changed fields that the run's own effect changes, but to a value that it does not account for."""
        return [path for path in self.premise.unaccounted if path in self.premise.differences]

    @property
    def is_cut_short(self) -> bool:
        return len(self.foreign_changes) == SHOWN_CHANGES


def latest_checks(run_id: UUID) -> dict[UUID, Check]:
    answered = Check.objects.filter(run_id=run_id).exclude(outcome__in=["", CheckOutcome.WITHDRAWN])
    return {check.subject_id: check for check in answered.order_by("closed_at")}


def effects_in_question(loaded: LoadedRun, findings: Sequence[Finding]) -> list[UUID]:
    named = [finding.effect_id for finding in findings if finding.effect_id]
    doubtful = [effect.id for effect in loaded.effects if effect.state == EffectState.UNKNOWN]
    return list(dict.fromkeys([*named, *doubtful]))


def effect_cards(
    wanted: list[UUID], findings: Sequence[Finding], checks: dict[UUID, Check], veil: Veil, now: datetime
) -> list[EffectCard]:
    attempts = Prefetch("attempts", Attempt.objects.order_by("-number")[:5], to_attr="last_attempts")
    effects = Effect.objects.filter(id__in=wanted).defer("result").prefetch_related(attempts)
    reads.reserve_for(effects, ["request", "match", "sets"])
    cards = []
    for effect in sorted(effects, key=lambda effect: wanted.index(effect.id)):
        own = [finding for finding in findings if finding.effect_id == effect.id]
        repeat = next(filter(replay_check.is_about_a_call, own), None)
        mismatch = next((f for f in own if f.code == FindingCode.EFFECT_MISMATCH), None)
        limited = next((f for f in own if f.code == FindingCode.LIMIT_REACHED), None)
        cards.append(
            EffectCard(
                effect=effect,
                findings=own,
                link=provider_link(effect, veil),
                approval=next((f for f in own if f.code in ABOUT_A_SEND and f.payload), None),
                mismatch=first_part(sides.of_finding(mismatch), veil) if mismatch else None,
                repeat=first_part(sides.of_finding(repeat), veil) if repeat else None,
                limits=limit_use.asked_by(limited) if limited else None,
                check=checks.get(effect.id),
                is_settling=offers.is_settling(effect, now),
            )
        )
    return cards


def cleanup_cards(effects: Sequence[Effect], veil: Veil) -> list[CleanupCard]:
    arguments = tool_calls.arguments_of([effect.id for effect in effects if effect.mcp_server])
    return [_cleanup_card(effect, arguments.get(str(effect.id), []), veil) for effect in effects]


def _cleanup_card(effect: Effect, arguments: list[str], veil: Veil) -> CleanupCard:
    undo_status = cleanup.undo_status(effect)
    return CleanupCard(
        effect=effect,
        arguments=arguments,
        link=provider_link(effect, veil),
        can_undo=offers.can_undo(effect, undo_status),
        can_tick_off=offers.can_tick_off(effect, undo_status),
    )


def provider_link(effect: Effect, veil: Veil) -> str:
    """The agent's link, if it is a web address with nothing masked in it."""
    try:
        parts = urlsplit(effect.link)
    except ValueError:
        return ""
    is_web = effect.link.lower().startswith(("http://", "https://")) and parts.netloc
    return effect.link if is_web and veil.text(effect.link, LINK_CHARS) == effect.link else ""


def premise_cards(
    loaded: LoadedRun, checks: dict[UUID, Check], veil: Veil, window: Window
) -> list[PremiseCard]:
    facts = loaded.facts(None)
    changed = {p.id for p in facts.premises if unexplained(p, facts) or p.foreign_change}
    # A finding's premise must be on the page, however many others there are.
    ranked = sorted(loaded.premises, key=lambda p: (p.id not in changed, not p.failures, not p.stale))
    wanted = [premise.id for premise in ranked[window.span]]
    premises = Premise.objects.filter(id__in=wanted).defer("request")
    reads.reserve_for(premises, ["value", "baseline", "latest"])
    cards = []
    for premise in sorted(premises, key=lambda premise: wanted.index(premise.id)):
        moved = premise.value != premise.baseline
        is_checked = premise.id in checks
        if premise.id in changed:
            state = "changed"
        elif sides.is_unchecked(premise, is_checked=is_checked):
            state = "unchecked"
        else:
            state = "accepted" if moved or premise.differences else "unchanged"
        cards.append(
            PremiseCard(
                premise=premise,
                state=state,
                diff=first_part(sides.of_premise(premise, is_checked=is_checked), veil),
                is_given_older=moved,
                check=checks.get(premise.id),
                foreign_changes=loaded.foreign_changes.get(premise.id, []),
            )
        )
    return cards
