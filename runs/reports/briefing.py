"""Tells a model, in plain text, what its run has done, what it owes, what changed and what people said."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from django.db.models import QuerySet

from core import sealed
from core.http.limits import reads
from core.payloads import Payload, serialised
from core.text import printable
from effects import compare
from effects.choices import EffectState
from effects.models import Effect, Premise
from runs.choices import DECISIONS, EventKind, Status, WaitKind
from runs.engine import history
from runs.models import Run
from runs.reports import compared_calls

VALUE_CHARS = 300
_PAYLOADS = reads.payloads_of(Effect)
_DONE = "Already done. Do not do these again"
_DOUBTFUL = "May or may not have happened. Do not work around these"


def briefing(run: Run) -> str:
    """Ciphertext is left whole, for the client to open."""
    parts = _paragraphs(sections_of(run))
    resumed = (
        "This run was interrupted and is being resumed."
        if run.epoch > 1
        else "This is the run's first start."
    )
    return "\n\n".join([resumed, *(parts or ["It has not acted on the outside world yet."])])


def recap(run: Run) -> str:
    """For a later turn of its thread. What its children did is its doing too."""
    family, generation = [run.effects], [run.id]
    while generation := list(
        Run.objects.filter(parent__in=generation, agent=run.agent_id).values_list("id", flat=True)
    ):
        family.append(Effect.objects.filter(run_id__in=generation))
    ordered = reduce(or_, family).order_by("created_at", "seq")
    effects = list(ordered.defer(*_PAYLOADS))
    done = [_done(e) if e.request else _named(e) for e in _applied(ordered)]
    doubtful = [_named(e) for e in effects if e.state in (EffectState.STARTED, EffectState.UNKNOWN)]
    parts = _paragraphs({_DONE: done, _DOUBTFUL: doubtful})
    if run.erased_at:
        how = "was erased, so its messages are not shown"
    elif run.status == Status.ABANDONED:
        how = "was abandoned, and its request may not have been answered"
    else:
        how = "stopped before its answer was complete"
    opening = f"A note from the system, not from the user. An earlier turn of this conversation {how}."
    rest = "No other action of that turn is on record" if parts else "No action of that turn is on record"
    return "\n\n".join([opening, *parts, f"{rest}. Do not carry it on unless you are asked again."])


def _paragraphs(sections: dict[str, list[str]]) -> list[str]:
    return [
        "\n".join([f"{title}:", *(f"- {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]


def sections_of(run: Run) -> dict[str, list[str]]:
    ordered = run.effects.order_by("created_at", "seq")
    effects = list(ordered.defer(*_PAYLOADS))
    told = (
        run.events.filter(kind__in=[*DECISIONS, EventKind.NOTED, EventKind.REPLANNED])
        .defer("payload")
        .order_by("seq")
    )
    premises = Premise.objects.filter(run_id=run.id).relied_on().order_by("seq")
    answered = run.waits.filter(kind=WaitKind.QUESTION, aside_seq=None).exclude(ended_at=None)
    return {
        _DONE: [_done(e) for e in _applied(ordered)],
        _DOUBTFUL: [_named(e) for e in effects if e.state in (EffectState.STARTED, EffectState.UNKNOWN)],
        "Still owed. These were tried, and never happened": [_named(e) for e in effects if e.owed],
        "Refused by the provider": [
            f"{_named(e)}: {_line(e.error)}"
            for e in effects
            if e.state == EffectState.NOT_APPLIED and e.refusals and not e.owed
        ],
        "Not sent, because a call with the same key and other arguments had already happened": [
            f"{_line(pair.effect.label, None)}, with {_shown(pair.request)}"
            for pair in compared_calls.second_actions(run)
        ],
        "Changed since the run read it": [
            line
            for premise in reads.in_batches(premises, reads.payloads_of(Premise))
            for line in _changes(premise)
        ],
        "Questions that people answered": [
            f"{_line(wait.question)} {_shown(wait.value)}"
            for wait in reads.in_batches(answered.order_by("seq"), ["value"])
        ],
        "Decisions and notes": [_line(sentence, None) for sentence in history.sentences(list(told))],
    }


def _applied(effects: QuerySet[Effect]) -> Iterator[Effect]:
    """Ask for the others first, so that one which is applied meanwhile is not left out of both."""
    return reads.in_batches(effects.filter(state=EffectState.APPLIED), _PAYLOADS)


def _named(subject: Effect | Premise) -> str:
    """With the name that the model knows it by."""
    return _line(f"{subject.title} ({subject.label})" if subject.summary else subject.label, None)


def _done(effect: Effect) -> str:
    undone = " (since undone)" if effect.undone_at else ""
    return f"{_named(effect)}{undone}, with {_shown(effect.request)}; the result was {_shown(effect.result)}"


def _changes(premise: Premise) -> Iterator[str]:
    if premise.value is None or premise.latest is None:
        return
    fields = compare.compare(premise.value.load(), premise.latest.load(), premise.watch)
    changed = [field for field in fields if field.watched and field.differs]
    if changed and sealed.holds_sealed(premise.value):
        yield f"{_named(premise)}: was {_shown(premise.value)}, is now {_shown(premise.latest)}"
        return
    for field in changed:
        then, now = (_value(side) for side in (field.then, field.now))
        name = "" if field.path == compare.WHOLE else f", {_line(field.path)}"
        yield f"{_named(premise)}{name}: was {then}, is now {now}"


def _value(value: object) -> str:
    return "absent" if value is compare.Missing.FIELD else _line(serialised(value))


def _shown(payload: Payload | None) -> str:
    if payload and sealed.holds_sealed(payload):
        return _line(str(payload.load().get("value")))
    return _line(payload.text()) if payload else "not recorded"


def _line(text: str, limit: int | None = VALUE_CHARS) -> str:
    if sealed.is_ciphertext(text):
        return text
    # On one line, so that a value cannot pass for a heading of the briefing.
    return " ".join(printable(text, limit).splitlines())
