"""The console's words for findings that their code's entry does not tell apart."""

from dataclasses import replace

from runs.finding_codes import FindingCode, Wording
from runs.models import Finding, Run
from runs.protocol import child_check

# A question is a finding of approval_needed that is about no effect.
QUESTION = Wording(
    label="Question",
    tone="info",
    action="Answer it.",
    reason="The run goes on with your answer, and nobody is asked this again.",
)

# A finding of effect_mismatch about an imported call that the run has not yet been matched with.
RESEMBLANCE = Wording(
    label="Same call?",
    tone="bad",
    action="Compare the two, then say whether they are the same call.",
    reason=(
        "If they are, the run is given the imported result and nothing is sent. If not, the new call is sent."
    ),
)


# A finding of replay_diverged about a new call that may repeat one that happened.
REPEAT = Wording(
    label="Replay differs",
    tone="bad",
    action="Compare the two requests, then say whether they are the same call.",
    reason=(
        "If they are, nothing is sent and the run is given the first result. "
        "If not, the new call is sent too."
    ),
)


# The same, about a child.
SECOND_CHILD = Wording(
    label="Replay differs",
    tone="bad",
    action="Look at the earlier child, then say whether the new one is the same work.",
    reason="If it is, the earlier child stands for it. If not, the new one is started too.",
)


def is_guards(run: Run) -> bool:
    """Whether `safepoint guard` made the run, which then has no code to replay and no worker to wait for."""
    return run.key.startswith("guard-") and run.title.startswith("MCP server ")


def of_tool_call(finding: Finding, usual: Wording) -> Wording:
    action, reason = finding.entry.of_tool_call or (usual.action, usual.reason)
    return replace(usual, action=action, reason=reason)


def of(finding: Finding) -> Wording:
    if child_check.is_about_a_child(finding):
        return SECOND_CHILD
    return QUESTION if finding.wait_id else finding.entry.wording


def headline(finding: Finding) -> str:
    """A replay's own message is too long for one, and is shown beside the buttons."""
    if finding.code != FindingCode.REPLAY_DIVERGED:
        return finding.text
    if child_check.is_about_a_child(finding):
        return "The resumed run may be about to start a child a second time."
    if finding.effect_id:
        return "The resumed run may be about to repeat a call that already happened."
    return "The resumed run took another path, and may have left work undone."
