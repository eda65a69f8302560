"""The code that an empty installation offers to copy."""

import json
import os
import shlex
import sys

import platformdirs
from django.conf import settings

from core.accounts.identities import DEFAULT_PROJECT
from core.models import Project

FIRST_AGENT = """\
import os
import safepoint

@safepoint.effect(key=["to"], summary="Email {to}", settle_seconds=1)
def email(to):
    print("Sent an email to", to, flush=True)
    os._exit(1)  # A crash, before the outcome is recorded.

@safepoint.agent(lease_seconds=3)
def welcome(run, to):
    email(to)
    return "Welcomed."

print(welcome("welcome-1", to="someone@example.com"))
"""
HOST_CONFIG = """\
{
  "mcpServers": {
    "files": {
      "command": %s,
      "args": ["-P", "-m", "safepoint", "guard", "--name", "files", "--",
               "npx", "-y", "@modelcontextprotocol/server-filesystem", "FOLDER"],
      "env": {"SAFEPOINT_URL": %s, "SAFEPOINT_TOKEN": "TOKEN"}
    }
  }
}
"""


def snippets(project: Project) -> dict[str, str]:
    """They name the server's own Python: after `uv run` or `uv tool install`, no other has the client."""
    python = shlex.quote(sys.executable)
    option = "" if project.name == DEFAULT_PROJECT else f" --project={shlex.quote(project.name)}"
    folder = ""
    if platformdirs.user_data_path("safepoint") != settings.DATA_DIR:
        folder = f"SAFEPOINT_DATA_DIR={shlex.quote(str(settings.DATA_DIR))} "
    new_token = f"{folder}{python} -P -m safepoint token create --agent first{option}"
    set_up = f"export SAFEPOINT_URL={shlex.quote(settings.PUBLIC_URL)}\nexport SAFEPOINT_TOKEN=$({new_token})"
    return {
        "new_token": new_token,
        "host_config": HOST_CONFIG % (json.dumps(sys.executable), json.dumps(settings.PUBLIC_URL)),
        "set_up": set_up,
        "first_agent": FIRST_AGENT,
        "run_it": f"{python} first_agent.py",
        # Its value holds a password, so the page can only name it.
        "needed_setting": "SAFEPOINT_DATABASE_URL" if os.environ.get("SAFEPOINT_DATABASE_URL") else "",
    }
