"""Why a service says no. The API and the console each translate these for their readers."""

from typing import Any


class Refusal(Exception):
    """A request that cannot be carried out. The message is fit to show to the caller."""


class Invalid(Refusal):
    """The input is wrong. Nothing is stored."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class NotFound(Refusal):
    """There is no such thing, or it is not the caller's to see."""


class Conflict(Refusal):
    """The input is fine, but the facts stand against it. What was learned on the way is still committed."""

    def __init__(self, code: str, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.code = code
        self.facts = facts
