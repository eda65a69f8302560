"""A run's limits, and the times that follow from them. Pure."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

DAY_SECONDS = 86400
LONGEST_BACKOFF = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class Policy:
    lease_seconds: float = 30
    max_idle_seconds: float = 3 * DAY_SECONDS
    max_age_seconds: float = 30 * DAY_SECONDS
    fresh_seconds: float = 60
    recheck_seconds: float = 300
    check_wait_seconds: float = 300
    max_resumes: int = 5
    max_retries: int = 15
    auto_resume: bool = True
    check_replay: bool = True
    # Its work has no end of its own, so nobody need come back for it while it leaves nothing open.
    open_ended: bool = False
    on_version_change: str = "continue"
    keep_checkpoints_seconds: float = 30 * DAY_SECONDS

    @cached_property
    def lease(self) -> timedelta:
        return timedelta(seconds=self.lease_seconds)

    @cached_property
    def max_idle(self) -> timedelta:
        return timedelta(seconds=self.max_idle_seconds)

    @cached_property
    def max_age(self) -> timedelta:
        return timedelta(seconds=self.max_age_seconds)

    @cached_property
    def fresh(self) -> timedelta:
        return timedelta(seconds=self.fresh_seconds)

    @cached_property
    def recheck(self) -> timedelta:
        return timedelta(seconds=self.recheck_seconds)

    @cached_property
    def check_wait(self) -> timedelta:
        return timedelta(seconds=self.check_wait_seconds)

    @cached_property
    def warning(self) -> timedelta:
        """How long before its limit people are warned about a run."""
        return timedelta(seconds=min(self.max_idle_seconds / 4, self.max_age_seconds / 4, DAY_SECONDS))

    def expires_at(
        self, *, created_at: datetime, idle_since: datetime | None, extended_to: datetime | None
    ) -> datetime:
        limit = created_at + self.max_age
        if idle_since is not None:
            limit = min(limit, idle_since + self.max_idle)
        return max(limit, extended_to or limit)


def backoff(barren_claims: int) -> timedelta:
    """How long a worker leaves a run alone after that many claims in a row made no progress."""
    if barren_claims == 0:
        return timedelta()
    return min(timedelta(seconds=2 ** min(barren_claims - 1, 20)), LONGEST_BACKOFF)
