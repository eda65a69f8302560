"""Kill agents, web nodes, Celery, Redis and PostgreSQL in the middle of work, and check the promises."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import servers
from benchmarks.chaos import checker, schedule, trial
from benchmarks.chaos.schedule import Moment, Target
from benchmarks.report import table

_SHOWN_FAULTS = 5


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    form = schedule.SHORT if options.short else schedule.FULL
    plan = trial.Plan(form, options.seed, options.sabotage, options.patience_seconds)
    folder = Path(tempfile.mkdtemp(prefix="safepoint-chaos-"))
    print(f"Seed {plan.seed}: {form.tickets} tickets and {sum(form.kills.values())} planned kills.", end=" ")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Logs are in {folder}.\n", flush=True)
    result = trial.run(plan, folder)
    _describe(result)
    found = checker.check(result.record)
    table(
        ["Check", "Result"],
        [(title, f"**{len(faults)} found**" if faults else "passed") for title, faults in found.items()],
    )
    for faults in found.values():
        for fault in faults[:_SHOWN_FAULTS]:
            print(f"- {fault}")
    has_failed = any(found.values())
    if not (has_failed or options.keep):
        shutil.rmtree(folder)
    return int(has_failed)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="the form that CI runs")
    parser.add_argument("--seed", type=int, default=1, help="of the kills and the provider's failures")
    parser.add_argument(
        "--sabotage", type=trial.Sabotage, choices=list(trial.Sabotage), help="to see a check fail"
    )
    parser.add_argument(
        "--patience-seconds",
        type=float,
        default=trial.Plan.patience_seconds,
        metavar="S",
        help="give up after this long with no new effect (default: %(default)s)",
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs even if every check passes")
    options = parser.parse_args()
    if not servers.installed():
        parser.error("it needs PostgreSQL's `initdb` and `redis-server`")
    return options


def _describe(result: trial.Result) -> None:
    record, fired = result.record, Counter((fault.target, fault.moment) for fault in result.fired)
    table(["Killed", *Moment], [(target, *(fired[target, m] or "" for m in Moment)) for target in Target])
    outcomes = [event["details"] for event in record.events("effect_outcome")]
    looks = Counter(
        event["details"]["by"]
        for event in record.events("effect_checked")
        if event["details"]["outcome"] != "failed" and not event["details"].get("early")
    )
    reconciled = sum(item["outcome"] == "done" for item in record.job_items)
    figures = {
        "Seconds": round(result.seconds),
        "Kills": len(result.fired),
        "Processes that exited by themselves": result.exits.total(),
        "Runs": len(record.runs),
        "Interruptions": len(record.events("interrupted")),
        "Effects at the provider": len(record.receipts),
        "Attempts left unknown": sum(details["outcome"] == "unknown" for details in outcomes),
        "Settled by `verify`": looks["agent"],
        "Settled by a probe": looks["probe"],
        "Resent under their key": sum(e["details"]["resend"] for e in record.events("effect_started")),
        "Resolved by the operator": len(record.events("resolved")) - reconciled,
        "Reconciled from the export": reconciled,
        "Pauses by a person": len(record.noted("pause")),
        "Runs stopped by a pause or the breaker": len(record.events("paused")),
        "Children": sum(run["parent_id"] is not None for run in record.runs.values()),
        "Acknowledgements checked": len(record.journal),
    }
    table(["What happened", "Count"], [(name, f"{count:,}") for name, count in figures.items()])
    findings = Counter(event["details"]["code"] for event in record.events("finding_opened"))
    table(["Finding", "Raised"], [(f"`{code}`", count) for code, count in findings.most_common()])


if __name__ == "__main__":
    sys.exit(main())
