import re

from core.errors import Invalid


def require_plain_name(name: str) -> None:
    """For the things that administrators name, and that commands and agents' code then refer to."""
    if not re.fullmatch(r"\w[\w.:-]{0,99}", name):
        raise Invalid("name", "A name is 1 to 100 letters, digits or _ . : - and starts with none of . : -")
