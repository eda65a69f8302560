"""Names a class, and finds it again among the modules that the program has already imported."""

import sys
from pathlib import Path

# LangChain imports these lazily, so a resumed program may not have met them yet.
import langchain_core.documents.base
import langchain_core.messages.chat
import langchain_core.messages.function
import langchain_core.messages.modifier  # noqa: F401


def name_of(cls: type) -> str:
    module = _script_name() if cls.__module__ == "__main__" else cls.__module__
    return f"{module}:{cls.__qualname__}"


def find(name: str) -> type | None:
    """Nothing is imported, and no `__getattr__` is run."""
    module, _, path = name.partition(":")
    found: object = sys.modules.get("__main__" if module == _script_name() else module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _script_name() -> str:
    """What `safepoint worker` would import the running script as."""
    script = vars(sys.modules["__main__"])
    if spec := script.get("__spec__"):
        return str(spec.name)
    return Path(script.get("__file__") or "__main__").stem
