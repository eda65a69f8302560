"""Starts runs, and journals each one that the server acknowledged."""

from benchmarks.chaos.api import Api
from benchmarks.chaos.journal import Journal

POLICY = {"lease_seconds": 4, "check_wait_seconds": 60}


class Starts:
    def __init__(self, api: Api, journal: Journal) -> None:
        self._api, self._journal = api, journal

    def ticket(self, ticket: int) -> None:
        self._start("support", str(ticket), {"ticket": ticket})

    def errand(self, effect: str, key: str) -> str:
        """A run that sends that one effect. Return its id."""
        return self._start("errand", key, {"name": [effect, key, "0"]}, name=[effect, key, "0"])

    def _start(self, entry: str, key: str, given: object, **facts: object) -> str:
        run = self._api.post("/runs", agent="support", entry=entry, key=key, input=given, policy=POLICY)
        self._journal.note("start", run["id"], key=key, **facts)
        return str(run["id"])
