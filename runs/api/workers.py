"""The routes that agents and their workers call."""

from typing import Any, ClassVar

from core.accounts import profiles
from core.http.api.fields import Text
from core.http.api.views import Action, Listing
from core.models import Agent, Role
from effects.ledger import Intent, Report
from effects.premises import PremiseReading
from runs.api import inputs, outputs
from runs.api.base import RunRoute
from runs.engine.transaction import RunTransaction
from runs.protocol import (
    check_results,
    claims,
    intents,
    leases,
    outcomes,
    pausing,
    resources,
    starting,
    steps,
)


class AgentAction(RunRoute, Action):
    caller = "agent"


class LeasedAction(AgentAction):
    """Takes an epoch, and answers 409 `lease_lost` once that lease has ended."""

    def act(self, data: dict[str, Any]) -> Any:
        self.run_id = self.id
        return self.write(data.pop("epoch"), data)

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        raise NotImplementedError


class FastAction(LeasedAction):
    """One that runs.fastpath can answer too, by calling the same `work`."""

    is_judged: ClassVar[bool] = False
    """It puts the run through the gate, which needs more of it to be read."""

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        with leases.leased(self.agent, self.id, epoch) as txn:
            return self.work(txn, self.agent, data)

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        raise NotImplementedError


class StartRun(RunRoute, Action):
    takes = inputs.StartInput

    def act(self, data: dict[str, Any]) -> Any:
        owner = profiles.agent_called(self.token.owner, data.pop("agent", None))
        run = starting.start_run(owner, starting.Start(**data))
        self.run_id = run.id
        return run


class Claim(AgentAction):
    """Start or resume the run with this key, and take its lease."""

    takes, gives = inputs.ClaimInput, outputs.GrantSerializer

    def act(self, data: dict[str, Any]) -> Any:
        grant = claims.claim_run(self.agent, claims.ClaimRequest(**data))
        self.run_id = grant.run.id
        return grant


class Heartbeat(FastAction):
    """Renew the lease."""

    takes, gives = inputs.EpochInput, outputs.LeaseSerializer

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        return txn.run


class Checkpoints(FastAction):
    """Store the agent's state, given whole or by what it adds to the last checkpoint."""

    takes, gives = inputs.CheckpointInput, outputs.SeqSerializer

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        checkpoint = steps.save_checkpoint(txn, **data)
        pausing.after_step(txn, agent)
        return checkpoint


class Steps(FastAction):
    """Store a step's result. If the key has one already, that one stands and is returned."""

    takes, gives = inputs.StepInput, outputs.StepSerializer

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        step = steps.save_step(txn, **data)
        pausing.after_step(txn, agent)
        return step


class RecordPremise(FastAction):
    """Record a fact that the run relies on. The answer holds the value that the code should use."""

    takes, gives = inputs.PremiseInput, outputs.PremiseSerializer

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        return steps.save_premise(txn, PremiseReading(**data))


class DeclareEffect(FastAction):
    """Ask to send an effect. Make the call only if `action` is `send`, and at once."""

    takes, gives = inputs.IntentInput, outputs.OrderSerializer
    is_judged = True

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        return intents.declare_effect(txn, agent, Intent(**data))


class Release(LeasedAction):
    """Give the lease back without finishing."""

    takes, gives = inputs.ReleaseInput, outputs.RunSerializer

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        return leases.release(self.agent, self.id, epoch, **data)


class GiveUpInput(inputs.EpochInput):
    reason = Text(inputs.ERROR_CHARS, blank=False, cut=True)


class GiveUp(LeasedAction):
    """Abandon the run for good. It goes on the cleanup list."""

    takes, gives = GiveUpInput, outputs.RunSerializer

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        return leases.give_up(self.agent, self.id, epoch, **data)


class VersionChange(LeasedAction):
    """Say that this code cannot carry on what the run has stored. It is held, unless a person has agreed."""

    takes, gives = inputs.VersionChangeInput, outputs.RunSerializer

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        return claims.report_version_change(self.agent, self.id, epoch, **data)


class Complete(FastAction):
    """Finish the run. Refused while an effect is started, unknown, owed or expected."""

    takes, gives = inputs.CompleteInput, outputs.RunSerializer
    is_judged = True

    @staticmethod
    def work(txn: RunTransaction, agent: Agent, data: dict[str, Any]) -> Any:
        return leases.complete(txn, **data)


class Outcome(AgentAction):
    """Say what became of an attempt. It needs no lease, and is never too late."""

    takes, gives = inputs.OutcomeInput, outputs.ReceiptSerializer

    def act(self, data: dict[str, Any]) -> Any:
        receipt = outcomes.report_outcome(self.agent, self.id, Report(**data))
        self.run_id = receipt.run_id
        return receipt


class Checks(RunRoute, Listing):
    """The checks that are due for this agent's process to answer."""

    caller = "agent"
    filters, gives, order = inputs.ChecksQuery, outputs.CheckSerializer, ("due_at", "id")
    payloads = ("effect__request", "premise__request")

    def rows(self, query: dict[str, Any]) -> Any:
        due = check_results.due_for(self.agent)
        return due.filter(name__in=query["name"]) if query.get("name") else due

    def showing(self, page: list[Any]) -> None:
        check_results.hand_out(page)


class AnswerCheck(AgentAction):
    """Say what a look at the world showed. An answer that comes too late is accepted, and may not count."""

    takes, gives = inputs.AnswerInput, outputs.CheckSerializer

    def act(self, data: dict[str, Any]) -> Any:
        check = check_results.answer_check(self.id, check_results.Answer(**data), self.agent)
        self.run_id = check.run_id
        return check


class AnswerChecks(AgentAction):
    """Answer several checks of one run at once."""

    takes, gives = inputs.AnswersInput, outputs.AnsweredSerializer

    def act(self, data: dict[str, Any]) -> Any:
        given = {id: check_results.Answer(**answer) for id, answer in data["answers"].items()}
        checks = check_results.answer_checks(given, self.agent)
        self.run_id = checks[0].run_id
        return {"results": checks}


class Changes(RunRoute, Action):
    """Report that a resource has changed. Runs with a premise on it stop before their next effect."""

    takes, gives = inputs.ChangeInput, outputs.ChangeSerializer

    def needed_caller(self) -> Any:
        return "agent" if self.token.agent else Role.OPERATOR

    def act(self, data: dict[str, Any]) -> Any:
        return resources.report_change(self.token.owner, **data)
