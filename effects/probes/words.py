import re

# In a JSONPath's regular expression, \p{L} is a class of characters and no parameter.
PARAMETER = re.compile(r"(?<!\\[pP])\{([A-Za-z_][A-Za-z0-9_]*)\}")
# The server gives this one to every look-up of an effect.
IDEMPOTENCY_KEY = "idempotency_key"

ABSENT_STATUSES = ("204", "404", "410")
ABSENT_VALUES = ("null", "false", "0")
ABSENT_WORDS = (*ABSENT_STATUSES, *ABSENT_VALUES)

PAGING_AUTO = "auto"
PAGING_NONE = "none"


class Inconclusive(Exception):
    """The look proves nothing. Agents can read the message, so it quotes neither the URL nor the answer."""
