"""Runs meet a provider that is down for ten minutes, on a faster clock. The breaker has its defaults."""

import time

from benchmarks.refunding.scene import scene
from benchmarks.report import Row, judge
from tests.support.server import Server

AT_ONCE, MOST_UNKNOWN = 10, 20
# In real time: the outage, how long a call hangs, and the defaults of the client and the server.
OUTAGE_SECONDS, SILENCE_SECONDS, SETTLE_SECONDS = 600, 30, 60
SETTINGS = {"BREAKER_TRIAL_SECONDS": 30, "SWEEP_SECONDS": 5, "REMIND_SECONDS": 3600}


def measure(runs: int, speed: float, **unscaled: str) -> list[Row]:
    """The clock goes `speed` times as fast, except for the server's settings in `unscaled`."""
    settings = {f"SAFEPOINT_{name}": str(seconds / speed) for name, seconds in SETTINGS.items()}
    with scene(Server(**settings | unscaled), settle_seconds=SETTLE_SECONDS / speed) as here:
        bank = here.bank
        orders = here.start_runs("order", runs)
        bank.go_down(OUTAGE_SECONDS / speed, silence_seconds=SILENCE_SECONDS / speed)
        here.start_worker(f"--concurrency={AT_ONCE}")
        waiting = [0]

        def is_answering() -> bool:
            waiting.extend(pause["waiting"] for pause in here.listed("/pauses"))
            return bank.calls > len(bank.unanswered)

        here.wait(is_answering)
        answered_at = time.monotonic()
        noticed = (answered_at - bank.down_until) * speed
        here.wait_for_runs()
        finished_at = time.monotonic()
        here.wait(lambda: ("alert.resolved", "breaker") in here.webhook.messages)

        unknown = {effect["run_key"] for effect in here.listed("/effects?state=unknown")}
        completed, paid = here.statuses()["completed"], bank.paid()
        rest = [order for order in orders if order not in unknown]
        once = sum(paid[order] == 1 for order in rest)
        trips = here.trips()
        messages = [f"{kind} ({code})" for kind, code in here.webhook.messages]

        if unknown:
            # No call was answered before this outage, so only the count shows that the file is whole.
            here.console.reconcile(bank.export().encode(), bank.opened_at, len(bank.refunds))
            here.wait_for_runs("held")
        paid = bank.paid()
        all_once = sum(paid[order] == 1 for order in orders)
    one_alert = ["alert.raised (breaker)", "alert.resolved (breaker)"]
    return [
        Row(
            "Effects that became unknown",
            len(unknown),
            f"1 to {MOST_UNKNOWN}",
            0 < len(unknown) <= MOST_UNKNOWN,
        ),
        Row.exactly("Breakers tripped", trips, 1),
        Row("Runs that waited for it", max(waiting)),
        Row("At the webhook", ", ".join(messages), "one alert, then resolved", messages == one_alert),
        Row.exactly("Runs that finished with no person", completed, len(rest)),
        Row.exactly("Of their refunds, paid exactly once", once, len(rest)),
        Row.exactly("Paid exactly once, after reconciling the others", all_once, runs),
        Row(
            "From the outage's end to the first answer, scaled s",
            round(noticed),
        ),
        Row("From then until the last run finished, real s", round(finished_at - answered_at)),
    ]


def main(quick: bool = False) -> None:
    runs, speed = (60, 40) if quick else (1000, 12)
    judge({f"{runs:,} runs, with the clock {speed} times as fast": measure(runs, speed)})
