"""When a run's premises are fresh enough to act on. Pure.

A claim or a send that finds any too old calls for a *pass* over them. What is read for that pass counts
however long the others take, or slow readers would outlast one another's freshness for ever.
"""

from datetime import datetime

from runs.gate.facts import PremiseFacts, RunFacts
from runs.policy import Policy


def is_under_way(run: RunFacts, now: datetime) -> bool:
    """Whether the run's last pass is still being answered, or has only just ended."""
    if run.pass_began_at is None:
        return False
    outstanding = any(premise.stale for premise in run.premises)
    patience = max(run.policy.check_wait, run.policy.fresh) if outstanding else run.policy.fresh
    return now - last_heard_at(run) <= patience


def last_heard_at(run: RunFacts) -> datetime:
    assert run.pass_began_at is not None
    return max([run.pass_began_at, *(premise.tried_at for premise in run.premises if premise.tried_at)])


def is_fresh(premise: PremiseFacts, run: RunFacts, now: datetime, began_at: datetime) -> bool:
    seen_at = premise.tried_at if premise.excused and premise.tried_at else premise.checked_at
    return seen_at >= began_at or is_recent(seen_at, run.policy, now)


def is_recent(seen_at: datetime, policy: Policy, now: datetime) -> bool:
    return seen_at >= now - policy.fresh
