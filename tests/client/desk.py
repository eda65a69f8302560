"""An operator's view of one run, through the API."""

from urllib.parse import urlencode

from tests.support.server import eventually


class Desk:
    def __init__(self, server, token, key):
        self._server, self._token, self.key = server, token, key

    def of(self, key):
        return Desk(self._server, self._token, key)

    def call(self, path, body=None):
        status, answer = self._server.api(self._token, path, body)
        assert status == 200, answer
        return answer

    @property
    def run(self):
        [run] = self.call(f"/runs?{urlencode({'key': self.key})}")["results"]
        return run

    @property
    def status(self):
        return self.run["status"]

    @property
    def codes(self):
        return sorted(finding["code"] for finding in self.run["findings"])

    @property
    def effects(self):
        return self.call(f"/runs/{self.run['id']}/effects")["results"]

    @property
    def states(self):
        return {effect["name"]: effect["state"] for effect in self.effects}

    def effect(self, name):
        [effect] = [effect for effect in self.effects if effect["name"] == name]
        return effect

    def wait_for(self, *statuses):
        try:
            eventually(lambda: self.status in statuses, 30)
        except AssertionError:
            raise AssertionError(f"The run is not {' or '.join(statuses)}: {self.run}") from None

    def decide(self, decision, *, on=None, **body):
        """Decide about the run, or `on` one of its effects; look again if the facts have just moved."""

        def accepted():
            run = self.run
            subject = f"/effects/{self.effect(on)['id']}" if on else f"/runs/{run['id']}"
            status, answer = self._server.api(
                self._token, f"{subject}/{decision}", {"evidence": run["evidence"], **body}
            )
            assert status == 200 or answer["code"] in ("evidence_changed", "not_settled"), answer
            return status == 200 and answer

        return eventually(accepted, 30)

    def approve_and_resume(self, **body):
        self.decide("approve", **body)
        self.decide("resume")

    def resolve_and_resume(self, name, outcome, **body):
        self.decide("resolve", on=name, outcome=outcome, **body)
        self.decide("resume")
