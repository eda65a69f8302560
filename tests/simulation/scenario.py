"""What one simulated life begins with: two runs, their plans, and the means that their effects have."""

from dataclasses import dataclass

RUNS = ("A", "B")
LEASE_SECONDS = 30
FRESH_SECONDS = 60
CHECK_WAIT_SECONDS = 300
SEND_WINDOW_SECONDS = 5
SLEEP_SECONDS = 40
RESOURCE = "order:1"
# Both runs ask for one refund. Each has a shipment of its own.
SHARED = "refund"
EFFECTS = (SHARED, "ship")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    plan: list[str]
    # The effects that can be looked up, and those whose provider honours keys.
    looked_up: list[str]
    keyed: list[str]
    key_seconds: int
    settle_seconds: int
    idle_seconds: int
    on_change: str
    names_resource: bool
    needs_approval: bool
    # How the workers behave that finish the runs.
    last_temper: str

    @classmethod
    def drawn(cls, random):
        effects = random.choice([[SHARED], [SHARED], ["ship"], [SHARED, "ship"], ["ship", SHARED]])
        before = [action for action in ("read", "step", "checkpoint") if random.random() < 0.4]
        after = [action for action in ("sleep", "checkpoint") if random.random() < 0.15]
        return cls(
            plan=[*before, effects[0], *after, *effects[1:]],
            looked_up=[name for name in EFFECTS if random.random() < 0.5],
            keyed=[name for name in EFFECTS if random.random() < 0.5],
            key_seconds=random.choice([150, 300, 86400]),
            settle_seconds=random.choice([20, 60, 120]),
            idle_seconds=random.choice([100, *[259200] * 7]),
            on_change=random.choice(["hold", "replan"]),
            names_resource=random.random() < 0.5,
            needs_approval=random.random() < 0.1,
            last_temper=random.choice(["careful", "careful", "forgetful"]),
        )


def identity(run, name):
    """What the provider's customer would call one action."""
    return name if name == SHARED else f"{name} {run}"
