"""Hides values that look like secrets. It is a guard against shoulders and screenshots, and goes by looks."""

import re
from dataclasses import dataclass

from core import sealed
from core.text import printable

MASK = "••••••"
# So that a secret which straddles the cut is still recognised.
_LOOKAHEAD_CHARS = 400
_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|(?<!page_)(?<!page)(?<!next_)(?<!next)token|credentials?|authorization"
    r"|cookie|(?:api|access|private|secret|signing)[-_ ]?key|card[-_ ]?number|cv[cv])"
)
_SECRET_NAME = re.compile(rf"password|secret(?!ar)|{_NAME}(?:$|[.\[])", re.I)
# The first group of each is kept, to show what kind of thing was there.
_SECRET_TEXT = [
    re.compile(pattern)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)[^-]*",
        r"(?i:\b(Bearer |Authorization[\"']?: ?[\"']?Basic ))[\w.~+/=-]{8,}",
        r"\b([sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)[\w-]{8,}",
        r"\b(sk-|sp_|AIza)[\w-]{20,}",
        r"\b(AKIA|ASIA)[A-Z0-9]{16}",
        r"\b(eyJ)[\w-]{8,2000}\.[\w.-]{8,}",
        r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)",
        rf"(?i:({_NAME}\\?[\"']? ?[:=] ?\\?[\"']))(?:[^\"'\\]|\\[^\"'])+",
        rf"(?i:({_NAME}=|(?:password|secret|api[-_]?key): ))[^\s&\"',;]+",
    )
]


@dataclass
class Veil:
    """Makes agents' text fit for one page, and remembers whether it hid any."""

    lifted: bool = False
    hid: bool = False

    def text(self, text: str, limit: int = 2000) -> str:
        text = sealed.hidden(text)
        if self.lifted:
            return printable(text, limit)
        head = masked = text[: limit + _LOOKAHEAD_CHARS]
        for pattern in _SECRET_TEXT:
            masked = pattern.sub(rf"\1{MASK}", masked)
        self.hid |= masked != head
        return printable(masked if head == text else f"{masked}…", limit)

    def hides(self, path: str) -> bool:
        """Whether a field is secret by its name, or by that of a field around it."""
        secret = not self.lifted and _SECRET_NAME.search(path) is not None
        self.hid |= secret
        return secret
