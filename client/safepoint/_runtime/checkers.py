"""The code and the injected values with which a stored effect or premise can be checked, or sent again.

A name is enough where it has one declaration that needs nothing injected. Otherwise only a claim's own calls
can say what is meant, and a check must wait for them.
"""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from safepoint._declare import injection, mcp_tools, namesakes, registry
from safepoint._declare.declarations import Declaration, EffectDeclaration, PremiseDeclaration
from safepoint._declare.namesakes import Likeness
from safepoint._declare.signatures import Arguments
from safepoint._errors import UsageError

# The key of an MCP tool's call, which only that call declares. A function of its name is another thing.
_TOOL_CALL = re.compile(mcp_tools.ORIGIN + "[0-9a-f]{24}")


class NotAtHand(UsageError):
    """The look cannot be made here and now, which proves nothing."""


@dataclass(frozen=True)
class Call:
    declaration: Declaration
    injected: Arguments = field(default_factory=dict)


class AtHand:
    """What one claim has declared and called."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._used: dict[tuple[str, str], Declaration] = {}
        self._calls: dict[tuple[str, ...], Call] = {}
        self.declared: dict[tuple[str, str], Declaration] = {}

    def note(self, call: Call, key: Sequence[str]) -> Call | None:
        """Return the call that this claim has already made with that key, which stays the one at hand."""
        new = call.declaration
        with self._lock:
            used = new if _is_tool_call(key) else self._used.setdefault((new.kind, new.name), new)
            earlier = self._calls.setdefault((new.kind, new.name, *key), call)
        if used is not new and namesakes.compare(used.code, new.code) is Likeness.DIFFERENT:
            raise UsageError(_two_functions(used, new))
        return None if earlier is call else earlier

    def replace(self, call: Call, key: Sequence[str]) -> None:
        with self._lock:
            self._calls[(call.declaration.kind, call.declaration.name, *key)] = call

    def forget(self, kind: str, name: str, key: Sequence[str]) -> None:
        with self._lock:
            self._calls.pop((kind, name, *key), None)

    def call(self, kind: str, name: str, key: Sequence[str]) -> Call | None:
        return self._calls.get((kind, name, *key))

    def declaration(self, kind: str, name: str) -> Declaration | None:
        """The one that this claim's code would mean by a name that is ambiguous in the process."""
        if found := self._used.get((kind, name)) or self.declared.get((kind, name)):
            return found
        latest, used = registry.table(kind).get(name), list(self._used.values())
        siblings = [
            each
            for each in (list(latest.function.namesakes.alive) if latest else ())
            if any(namesakes.are_siblings(each.function.target, other.function.target) for other in used)
        ]
        return siblings[0] if len(siblings) == 1 else None

    def lend(self, premise: PremiseDeclaration, key: Sequence[str]) -> Arguments:
        """For a premise that the code has resumed past: the values that its other calls were given."""
        with self._lock:
            calls = list(reversed(self._calls.values()))
        function, lent = premise.function, {}
        for name in function.injected:
            offers = [value for call in calls for value in _offers(premise, name, call)]
            offers = [value for value in offers if _fits_key(premise, name, value, key)]
            # A framework makes a new context for each call, and each stands for the same run.
            rivals = () if name in function.contexts else offers[1:]
            if offers and all(
                namesakes.look_the_same(offers[0], other, at_any_time=True) for other in rivals
            ):
                lent[name] = offers[0]
        return lent


def find(at_hand: AtHand | None, kind: str, name: str, key: Sequence[str]) -> Call | None:
    """None if this process has no such code. Raise NotAtHand if it cannot tell which is meant."""
    if at_hand and (call := at_hand.call(kind, name, key)):
        return call
    if _is_tool_call(key):
        raise NotAtHand(f"The conversation has not called the MCP tool {name} again since the run resumed.")
    latest = registry.table(kind).get(name)
    if latest is None or not latest.function.namesakes.is_ambiguous:
        return None if latest is None else Call(latest)
    # Another function's "absent" would have the effect sent twice, so an effect waits for its own call.
    if at_hand and kind == "premise" and (own := at_hand.declaration(kind, name)):
        return Call(own)
    raise NotAtHand(
        f"More than one function may be the {kind} {name}, and the run has not called it with the key "
        f"{list(key)} since it resumed. Give each function its own name=."
    )


def _is_tool_call(key: Sequence[str]) -> bool:
    return len(key) == 1 and _TOOL_CALL.fullmatch(key[0]) is not None


def require_injected(call: Call, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in call.injected]:
        raise NotAtHand(
            f"{call.declaration.name} needs {missing[0]!r}, which is injected and so is not stored. "
            "The run has not passed it since it resumed."
        )


def require_same_callee(earlier: Call, call: Call, key: Sequence[str]) -> None:
    """Before a call is given an earlier one's result."""
    first, again = earlier.declaration, call.declaration
    if first is not again and namesakes.compare(first.code, again.code) >= Likeness.UNLIKE:
        raise UsageError(_two_functions(first, again))
    name = again.function.receiver
    # An effect that is wrongly taken for another is lost, so there a time counts too.
    is_read = isinstance(again, PremiseDeclaration)
    if name and not namesakes.look_the_same(
        earlier.injected.get(name), call.injected[name], at_any_time=is_read
    ):
        raise UsageError(
            f"{again.name} {list(key)} was already called on another object in this run, and this call would "
            f'get that result. Put what tells them apart in the key, as in key=["{name}.account", ...].'
        )


def require_own_result(declaration: EffectDeclaration, sender: str) -> None:
    """As `require_same_callee`, for an earlier call that this claim has not seen."""
    if declaration.is_namesake(sender):
        raise UsageError(_two_functions(sender, declaration))


def _two_functions(first: Declaration | str, second: Declaration) -> str:
    one = first if isinstance(first, str) else namesakes.origin(first.function.target)
    other = namesakes.origin(second.function.target)
    which = f"two that were built from {one}" if one == other else f"{one} and {other}"
    return (
        f"This run has called two different functions as the {second.kind} {second.name!r}: {which}. "
        "One would be taken for the other, so give each its own name=."
    )


def _offers(premise: PremiseDeclaration, name: str, call: Call) -> list[object]:
    function = premise.function
    if name == function.receiver:
        return [v for v in call.injected.values() if injection.is_receiver_for(function.target, v, name)]
    if name in call.injected:
        return [call.injected[name]]
    wanted = function.hint(name) if name in function.contexts else None
    cls = getattr(wanted, "__origin__", wanted)
    is_context = injection.framework_of(cls)
    return [value for value in call.injected.values() if is_context and cls in type(value).__mro__]


def _fits_key(premise: PremiseDeclaration, name: str, value: object, key: Sequence[str]) -> bool:
    parts = {
        path: part for path, part in zip(premise.key, key, strict=False) if path.partition(".")[0] == name
    }
    try:
        return premise.function.key({name: value}, list(parts)) == list(parts.values())
    except UsageError:
        return False
