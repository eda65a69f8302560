"""What this process has declared, by name: the only way from a stored name to code."""

import logging
from typing import TYPE_CHECKING, Protocol, TypeVar

from safepoint._declarations import EffectDeclaration, PremiseDeclaration
from safepoint._signatures import Function

if TYPE_CHECKING:
    from safepoint._agents import AgentDeclaration

log = logging.getLogger("safepoint")

effects: dict[str, EffectDeclaration] = {}
premises: dict[str, PremiseDeclaration] = {}
agents: dict[str, "AgentDeclaration"] = {}


class _Declaration(Protocol):
    @property
    def function(self) -> Function: ...


D = TypeVar("D", bound=_Declaration)


def register(table: dict[str, D], declaration: D) -> None:
    name = declaration.function.name
    if name in table:
        log.warning(
            "%r is declared twice, in %s and in %s. Checks, resends and restarts will use the second; "
            "if they are different things, give one a name=.",
            name,
            _origin(table[name]),
            _origin(declaration),
        )
    table[name] = declaration


def longest_settle_seconds() -> float:
    return max((effect.settle_seconds for effect in list(effects.values()) if effect.check), default=0.0)


def _origin(declaration: _Declaration) -> str:
    return str(getattr(declaration.function.target, "__module__", "an unknown module"))
