"""What each finding is: one entry for each code, and no defaults.

A new code is an entry here, the rule that raises it, a migration and its docs.
"""

from collections.abc import Set
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal, Self

from django.db.models import TextChoices


class ClearedBy(Enum):
    # The gate works it out again at each reassessment, and it closes when the gate no longer finds it.
    FACTS = auto()
    # It marks an event, and stays until somebody decides.
    PERSON = auto()


class Remedy(StrEnum):
    """A decision that settles a finding."""

    APPROVE = auto()
    REFUSE = auto()
    # Approve, and set aside what the run worked out from the premise.
    REPLAN = auto()
    # Say whether the effect happened.
    RESOLVE = auto()
    SUPPLY_RESULT = auto()
    # Refuse, where the finding asks whether two calls are the same. The new one is then sent.
    TELL_APART = auto()
    # Where the finding is an agent's question.
    ANSWER = auto()
    RESUME = auto()


@dataclass(frozen=True, kw_only=True)
class Wording:
    """What the console calls a finding, what it advises, and why."""

    label: str
    tone: Literal["bad", "warn", "info", "quiet"]
    action: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Entry:
    # Lowest first. What may already have harmed somebody comes before what merely waits.
    urgency: int
    cleared_by: ClearedBy
    remedies: Set[Remedy]
    # Whether it keeps the run from going on.
    blocks: bool
    # What a run may have done to the world still matters when the run is over.
    outlives_run: bool
    # The run will meet it again, so a person's word on it is kept. Approving any other changes the facts.
    is_remembered: bool
    # Whether the run still waits for Resume once a person has approved it. Resolve always waits.
    needs_resume: bool
    # True: one alert for each effect or premise. False: one for all of that name, as in an outage.
    alerts_by_subject: bool
    wording: Wording
    # Another action and reason for an MCP tool, which has no code to look at and no key to search for.
    of_tool_call: tuple[str, str] | None
    # Completes "A finding was raised about ...".
    in_history: str
    # The same, where `{}` is the title of its effect or premise. None if it never has one.
    in_history_of: str | None
    # An alert's subject. `{}` is the name of the effect, premise or agent.
    in_alert: str
    # An approval or refusal covers one send of exactly one request.
    is_about_a_send: bool
    # What approving does, for a bulk preview. If None, that shows the wording's reason.
    if_approved: str | None


class FindingCode(TextChoices):
    """Why a run needs attention."""

    entry: Entry

    def __new__(cls, value: str, *entries: Entry) -> Self:
        if len(entries) != 1:
            raise TypeError(f"The finding code {value} needs an Entry.")
        code = str.__new__(cls, value)
        code._value_, code.entry = value, entries[0]
        return code

    EFFECT_UNKNOWN = (
        "effect_unknown",
        Entry(
            urgency=30,
            cleared_by=ClearedBy.FACTS,
            remedies={Remedy.RESOLVE},
            blocks=True,
            outlives_run=True,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Unknown effect",
                tone="bad",
                action="Look at the provider, then say whether it happened.",
                reason=(
                    "Safepoint cannot tell. "
                    "Sending it again could do it twice, and skipping it could lose it."
                ),
            ),
            of_tool_call=(
                "Check what the call would have changed, then say whether it happened.",
                "The tool gave no clear answer. "
                "Calling it again could do it twice, and skipping it could lose it.",
            ),
            in_history="an unknown effect",
            in_history_of="the unknown outcome of {}",
            in_alert="{} may or may not have happened",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    EFFECT_MISMATCH = (
        "effect_mismatch",
        Entry(
            urgency=40,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.TELL_APART},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Different values",
                tone="bad",
                action="Approve if the first request should stand. Otherwise abandon.",
                reason="The new values are never sent. If you approve, the run is given the first result.",
            ),
            of_tool_call=None,
            in_history="different values",
            in_history_of="the different values for {}",
            in_alert="{} was asked for again with different values",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    EFFECT_DROPPED = (
        "effect_dropped",
        Entry(
            urgency=60,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Dropped effect",
                tone="bad",
                action="Do it by hand if it is still needed, then approve.",
                reason="The code no longer asks for it. If you approve, the run finishes without it.",
            ),
            of_tool_call=(
                "Do it by hand if it is still needed, then approve.",
                "The model did not make the call again. If you approve, the run finishes without it.",
            ),
            in_history="a dropped effect",
            in_history_of="finishing without {}",
            in_alert="{} was left out",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    EFFECT_CONTRADICTED = (
        "effect_contradicted",
        Entry(
            urgency=20,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=True,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=True,
            wording=Wording(
                label="Contradicted outcome",
                tone="bad",
                action="Look at the provider, and put right whichever record is wrong.",
                reason=(
                    "Later evidence disputes what was recorded, so it may have happened twice or not at all."
                ),
            ),
            of_tool_call=None,
            in_history="a contradicted outcome",
            in_history_of="the contradicted outcome of {}",
            in_alert="the outcome of {} is disputed",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    EFFECT_FORBIDDEN = (
        "effect_forbidden",
        Entry(
            urgency=70,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.REFUSE},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Not allowed",
                tone="warn",
                action="Refuse it, or have an administrator add it to the agent's profile and then approve.",
                reason="Nothing has been sent. If you refuse, the run goes on and is told so.",
            ),
            of_tool_call=None,
            in_history="an effect that is not allowed",
            in_history_of="the forbidden effect {}",
            in_alert="{} is not allowed by the agent's profile",
            is_about_a_send=False,
            if_approved="It may be sent, if the agent's profile now allows it.",
        ),
    )
    REPLAY_DIVERGED = (
        "replay_diverged",
        Entry(
            urgency=50,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.TELL_APART},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Replay differs",
                tone="bad",
                action="Do by hand whatever was left undone, then approve.",
                reason=(
                    "The code took another path when it was resumed. "
                    "If you approve, the run finishes as it is."
                ),
            ),
            of_tool_call=None,
            in_history="a replay that took another path",
            in_history_of="a possible repeat of {}",
            in_alert="the replay of {} took another path",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    RESULT_MISSING = (
        "result_missing",
        Entry(
            urgency=100,
            cleared_by=ClearedBy.FACTS,
            remedies={Remedy.APPROVE, Remedy.SUPPLY_RESULT},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Missing result",
                tone="warn",
                action="Copy the result from the provider, and save it here.",
                reason="It will not be sent again. If you go on without, the code is given no result.",
            ),
            of_tool_call=None,
            in_history="a missing result",
            in_history_of="the missing result of {}",
            in_alert="the result of {} is missing",
            is_about_a_send=False,
            if_approved="The run goes on without the result.",
        ),
    )
    PREMISE_CHANGED = (
        "premise_changed",
        Entry(
            urgency=90,
            cleared_by=ClearedBy.FACTS,
            remedies={Remedy.APPROVE, Remedy.REPLAN},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=True,
            wording=Wording(
                label="Changed premise",
                tone="warn",
                action="Approve and replan, unless the change does not matter.",
                reason=(
                    "The plan rests on the old value. "
                    "Replanning gives the code the new one; what was sent stays sent."
                ),
            ),
            of_tool_call=None,
            in_history="a changed premise",
            in_history_of="the change to {}",
            in_alert="{} has changed",
            is_about_a_send=False,
            if_approved="The run keeps its plan, and its code goes on with the old value.",
        ),
    )
    PREMISE_UNCHECKED = (
        "premise_unchecked",
        Entry(
            urgency=110,
            cleared_by=ClearedBy.FACTS,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Unchecked premise",
                tone="warn",
                action="Check again once the source is back.",
                reason=(
                    "Nobody knows whether it still holds. If you approve, the run goes on with the old value."
                ),
            ),
            of_tool_call=None,
            in_history="an unchecked premise",
            in_history_of="the lack of a check on {}",
            in_alert="{} cannot be checked",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    VERSION_CHANGED = (
        "version_changed",
        Entry(
            urgency=130,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Changed code",
                tone="warn",
                action="Approve if the new code can continue this run.",
                reason="An effect that was renamed counts as new, and would be sent again.",
            ),
            of_tool_call=None,
            in_history="changed code",
            in_history_of=None,
            in_alert="the code of {} has changed",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    CRASH_LOOP = (
        "crash_loop",
        Entry(
            urgency=120,
            cleared_by=ClearedBy.FACTS,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Crash loop",
                tone="warn",
                action="Fix what stops the worker, then approve.",
                reason="Until then, another start would probably end in the same way.",
            ),
            of_tool_call=None,
            in_history="a crash loop",
            in_history_of=None,
            in_alert="{} keeps crashing",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    UNDO_FAILED = (
        "undo_failed",
        Entry(
            urgency=75,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.RESUME},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="Undo failed",
                tone="bad",
                action="Resume to try it again, or tick the effect off on the abandoned run.",
                reason="The provider refused the undo, so the effect is still in place.",
            ),
            of_tool_call=None,
            in_history="a failed undo",
            in_history_of="the failed undo ({})",
            in_alert="{} was refused",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    APPROVAL_NEEDED = (
        "approval_needed",
        Entry(
            urgency=80,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.REFUSE, Remedy.ANSWER},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=False,
            alerts_by_subject=True,
            wording=Wording(
                label="Needs approval",
                tone="info",
                action="Read the request, then approve or refuse it.",
                reason="Nothing has been sent. An approval covers exactly this request, once.",
            ),
            of_tool_call=(
                "Read the arguments, then approve or refuse the call.",
                "This call has not been sent. If it repeats a failed one, first check what that one changed.",
            ),
            in_history="the agent's request",
            in_history_of="the request for {}",
            in_alert="{} is waiting for approval",
            is_about_a_send=True,
            if_approved="Exactly this request may be sent, once.",
        ),
    )
    OPERATOR_HOLD = (
        "operator_hold",
        Entry(
            urgency=160,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.RESUME},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="Waiting for Resume",
                tone="info",
                action="Resume when you are ready.",
                reason="Nothing else holds the run. Its premises are checked again before it goes on.",
            ),
            of_tool_call=None,
            in_history="the wait for Resume",
            in_history_of=None,
            in_alert="{} is waiting for Resume",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    UNVERIFIED = (
        "unverified",
        Entry(
            urgency=140,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE},
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=True,
            alerts_by_subject=False,
            wording=Wording(
                label="Unverified",
                tone="warn",
                action="Compare its checkpoint with what really happened, then approve.",
                reason=(
                    "Missing records prove nothing: "
                    "what the run did and did not write down may be done again."
                ),
            ),
            of_tool_call=None,
            in_history="the unverified record",
            in_history_of="the unverified record of {}",
            in_alert="work of {} has not been verified",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    UNCLAIMED = (
        "unclaimed",
        Entry(
            urgency=150,
            cleared_by=ClearedBy.FACTS,
            remedies=set(),
            blocks=False,
            outlives_run=False,
            is_remembered=False,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="No worker",
                tone="quiet",
                action="Start a worker for this agent.",
                reason="The run needs no decision, only a process to carry it on.",
            ),
            of_tool_call=None,
            in_history="the lack of a worker",
            in_history_of=None,
            in_alert="no worker has come for {}",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    UNJUDGED = (
        "unjudged",
        Entry(
            urgency=10,
            cleared_by=ClearedBy.FACTS,
            remedies=set(),
            blocks=True,
            outlives_run=False,
            is_remembered=False,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="Cannot be judged",
                tone="bad",
                action="Tell whoever runs this server, whose log has the details. Or abandon the run.",
                reason=(
                    "Nothing more is sent. "
                    "Safepoint keeps trying, and the run goes on by itself once it can be judged."
                ),
            ),
            of_tool_call=None,
            in_history="the server's failure to judge the run",
            in_history_of=None,
            in_alert="the server cannot judge work of {}",
            is_about_a_send=False,
            if_approved=None,
        ),
    )
    LIMIT_REACHED = (
        "limit_reached",
        Entry(
            urgency=72,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.REFUSE},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="Limit reached",
                tone="warn",
                action="Find out why the agent sends so much, then approve or refuse this request.",
                reason=(
                    "Nothing has been sent. An approval lets exactly this request past the limit, once. "
                    "If you refuse, the run goes on and is told so."
                ),
            ),
            of_tool_call=None,
            in_history="a limit that was reached",
            in_history_of="the limit that stopped {}",
            in_alert="{} has reached a limit",
            is_about_a_send=True,
            if_approved="Exactly this request may pass the limit, once.",
        ),
    )
    RETRIES_EXHAUSTED = (
        "retries_exhausted",
        Entry(
            urgency=74,
            cleared_by=ClearedBy.PERSON,
            remedies={Remedy.APPROVE, Remedy.REFUSE},
            blocks=True,
            outlives_run=False,
            is_remembered=True,
            needs_resume=False,
            alerts_by_subject=False,
            wording=Wording(
                label="Provider keeps refusing",
                tone="warn",
                action="Find out why the provider refuses. Then approve to try again, or refuse.",
                reason=(
                    "Each try was refused, so nothing has happened. An approval begins a new round of tries. "
                    "If you refuse, the run goes on and is told so."
                ),
            ),
            of_tool_call=None,
            in_history="a provider that keeps refusing",
            in_history_of="the repeated refusal of {}",
            in_alert="{} keeps being refused",
            is_about_a_send=True,
            if_approved="The effect is tried again, for another round.",
        ),
    )


BY_URGENCY = tuple(sorted(FindingCode, key=lambda code: code.entry.urgency))
