"""What work is done, what is killed, and at which moment of a send. Pure."""

import itertools
import random
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

# A ticket sends each of these in each round. It shares its order, and the order's effects, with one other.
OF_A_TICKET = ("charge", "ship", "credit", "email")
OF_AN_ORDER = ("refund", "notify")
ROUNDS = 2
# Some tickets ask for a voucher, and a limit allows only two in three of those.
VOUCHER, VOUCHER_CENTS = "voucher", 250
# Its key is new in each replay, so only the replay check keeps it from being sent again.
UNSTABLE = "pay"
# A child sends it.
LABEL = "label"
# The provider is down for it at first, and only the provider's export settles its doubts.
PAYOUT = "payout"
# The breaker's first wait.
TRIAL_SECONDS = 1

# An effect's name, and then its key.
Name = tuple[str, ...]


class Target(StrEnum):
    AGENT = "agent"
    NODE = "web node"
    WORKER = "Celery worker"
    BEAT = "beat"
    REDIS = "Redis"
    POSTGRESQL = "PostgreSQL, SIGKILL"
    POSTGRESQL_IMMEDIATE = "PostgreSQL, immediate"


class Moment(StrEnum):
    INTENT_POSTED = "intent posted"
    INTENT_COMMITTED = "intent committed"
    CALL_IN_TRANSIT = "call in transit"
    CALL_APPLIED = "call applied"
    OUTCOME_POSTED = "outcome posted"
    OUTCOME_COMMITTED = "outcome committed"
    LOOK_UP = "look-up"
    PAUSED = "under a pause"
    LIFT_POSTED = "lift posted"
    IN_A_JOB = "in a job"
    ANY = "any time"


@dataclass(frozen=True)
class Fault:
    target: Target
    moment: Moment
    # From 0 to 1. It picks the victim where the moment does not, and how far a posted request has got.
    chance: float


@dataclass(frozen=True)
class Form:
    tickets: int
    # How many tickets are started ahead of the kills.
    lead: int
    # Two more are made in the job that reconciles the outage.
    kills: Mapping[Target, int]
    # How many doubts in a row trip the breaker, and so about how many that job settles.
    breaker: int = 5

    @property
    def effects(self) -> set[Name]:
        """Those of the tickets that must happen."""
        return {name for name in self._asked_for if name[0] != VOUCHER}

    @property
    def limit_cents(self) -> int:
        return sum(name[0] == VOUCHER for name in self._asked_for) * 2 // 3 * VOUCHER_CENTS

    @property
    def _asked_for(self) -> set[Name]:
        return {name for ticket in range(self.tickets) for name in effects_of(ticket)}


# A job of over fifty decisions is given to the task process at once.
FULL = Form(240, 16, dict(zip(Target, (140, 28, 12, 8, 12, 10, 10), strict=True)), breaker=52)
SHORT = Form(10, 4, dict(zip(Target, (7, 2, 1, 1, 1, 1, 1), strict=True)))

_AT_THE_SERVER = (
    Moment.INTENT_COMMITTED,
    Moment.OUTCOME_POSTED,
    Moment.OUTCOME_COMMITTED,
    Moment.INTENT_POSTED,
)
_AT_THE_PROVIDER = (Moment.CALL_APPLIED, Moment.CALL_IN_TRANSIT)
# Each target goes round its own list, so even the short form has those that come first.
_MOMENTS = {
    Target.AGENT: (*_AT_THE_PROVIDER, *_AT_THE_SERVER, *_AT_THE_PROVIDER, Moment.LOOK_UP, Moment.ANY),
    Target.NODE: (Moment.LIFT_POSTED, *_AT_THE_SERVER, Moment.ANY),
    Target.WORKER: (Moment.LOOK_UP, Moment.ANY, Moment.LOOK_UP, Moment.LIFT_POSTED),
    Target.BEAT: (Moment.ANY,),
    Target.REDIS: (Moment.ANY, Moment.LOOK_UP),
    Target.POSTGRESQL: (*_AT_THE_SERVER, Moment.CALL_APPLIED, Moment.PAUSED, Moment.LIFT_POSTED),
    Target.POSTGRESQL_IMMEDIATE: (Moment.CALL_APPLIED, *_AT_THE_SERVER, Moment.PAUSED),
}


def faults(form: Form, seed: int) -> list[Fault]:
    chance = random.Random(seed)
    planned = [
        Fault(target, moment, chance.random())
        for target, count in form.kills.items()
        for moment in itertools.islice(itertools.cycle(_MOMENTS[target]), count)
    ]
    chance.shuffle(planned)
    return planned


def effects_of(ticket: int) -> list[Name]:
    own = [(name, str(ticket), str(turn)) for turn in range(ROUNDS) for name in OF_A_TICKET]
    shared = [(name, str(ticket // 2)) for name in OF_AN_ORDER]
    voucher = [(VOUCHER, str(ticket), "0")] if ticket % 3 == 0 else []
    # A batch suspends its parent, so each of these is replayed at least once.
    unstable = [(UNSTABLE, str(ticket), "0")] if ticket % 16 == 1 else []
    return [*voucher, *own, *shared, *unstable, *of_children(ticket)]


def of_children(ticket: int) -> list[Name]:
    """One for each child. Two are a batch, and one alone is called inline."""
    return [(LABEL, str(ticket), str(turn)) for turn in range({1: 2, 3: 1}.get(ticket % 8, 0))]
