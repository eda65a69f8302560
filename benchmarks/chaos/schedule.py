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
    kills: Mapping[Target, int]

    @property
    def effects(self) -> set[Name]:
        return {name for ticket in range(self.tickets) for name in effects_of(ticket)}


FULL = Form(240, 16, dict(zip(Target, (140, 28, 12, 8, 12, 10, 10), strict=True)))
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
    Target.NODE: (*_AT_THE_SERVER, Moment.ANY),
    Target.WORKER: (Moment.LOOK_UP, Moment.ANY),
    Target.BEAT: (Moment.ANY,),
    Target.REDIS: (Moment.ANY, Moment.LOOK_UP),
    Target.POSTGRESQL: (*_AT_THE_SERVER, Moment.CALL_APPLIED),
    Target.POSTGRESQL_IMMEDIATE: (Moment.CALL_APPLIED, *_AT_THE_SERVER),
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
    return [*own, *((name, str(ticket // 2)) for name in OF_AN_ORDER)]
