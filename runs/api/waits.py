"""The routes for waits, and for the signals and answers that end them."""

from typing import Any

from rest_framework import serializers as s
from rest_framework.exceptions import ValidationError

from core.http.api.fields import KEY_CHARS, Choice, Flag, Json, Name, Seconds, Strict, Text
from core.http.api.views import Action, Listing
from core.models import Role
from runs.api.base import RunRoute
from runs.api.decisions import OperatorAction
from runs.api.inputs import DecisionInput, EpochInput
from runs.api.outputs import WaitSerializer
from runs.api.workers import LeasedAction
from runs.choices import WaitKind
from runs.decisions import questions
from runs.engine.evidence import Decision
from runs.protocol import waits

CHOICES = 50
# What each kind needs, and what else it may have.
_FIELDS: dict[str, tuple[str, set[str]]] = {
    WaitKind.SLEEP: ("seconds", set()),
    WaitKind.SIGNAL: ("signal", {"seconds"}),
    WaitKind.QUESTION: ("question", {"choices", "wording_may_vary"}),
}


class WaitInput(EpochInput):
    kind = Choice([str(kind) for kind in _FIELDS])
    key = Text(KEY_CHARS, blank=False)
    seconds = Seconds(0, required=False, help_text="A sleep's length, or how long to wait for a signal.")
    signal = Name(required=False)
    question = Text(blank=False, required=False)
    choices = s.ListField(child=Name(), required=False, max_length=CHOICES)
    wording_may_vary = Flag(required=False, help_text="An earlier answer stands though the text differs.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        needed, allowed = _FIELDS[attrs["kind"]]
        if needed not in attrs:
            raise ValidationError({needed: [f"A wait of the kind {attrs['kind']} needs this."]})
        if extra := attrs.keys() - {"epoch", "kind", "key", needed, *allowed}:
            raise ValidationError({name: [f"A wait of the kind {attrs['kind']} has none."] for name in extra})
        return attrs


class SignalInput(Strict):
    name = Name()
    value = Json(required=False)
    key = Name(required=False, help_text="The sender's id for it. A second delivery is ignored.")


class AnswerQuestionInput(DecisionInput):
    answer = Json()


class SignalSerializer(s.Serializer[Any]):
    run_id = s.UUIDField()
    seq = s.IntegerField()
    name = Text()
    key = Text()
    wait_id = s.UUIDField(allow_null=True, help_text="The wait that took it. Null while it is kept.")


class Waits(LeasedAction, Listing):
    """GET lists the run's waits. POST gives a wait's value, or ends the lease with 409 until it has one."""

    takes, gives, order = WaitInput, WaitSerializer, ("seq",)
    payloads = ("value",)

    def needed_caller(self) -> Any:
        return "agent" if self.request.method == "POST" else "anyone"

    def rows(self, query: dict[str, Any]) -> Any:
        return self.visible_run().waits.filter(aside_seq=None)

    def write(self, epoch: int, data: dict[str, Any]) -> Any:
        return waits.begin_wait(self.agent, self.id, epoch, waits.Pause(**data))


class Signals(RunRoute, Action):
    """Send the run a signal. One that comes early is kept, and each ends one wait."""

    takes, gives = SignalInput, SignalSerializer

    def needed_caller(self) -> Any:
        return "agent" if self.token.agent else Role.OPERATOR

    def act(self, data: dict[str, Any]) -> Any:
        return waits.send_signal(self.token.owner, self.id, **data)


class AnswerQuestion(OperatorAction):
    """Answer the run's open question. It then goes on with no Resume."""

    takes = AnswerQuestionInput

    def decide(self, decision: Decision, data: dict[str, Any]) -> Any:
        return questions.answer(self.id, decision, data["answer"])
