import re

import pytest

from safepoint import UsageError
from safepoint._declare import mcp_options

ADDRESS = {"properties": {"city": {}}}
LISTED = {
    "send": {"name": "send", "inputSchema": {"properties": {"to": {}, "pin": {}, "address": ADDRESS}}},
    "sent": {
        "name": "sent",
        "inputSchema": {"properties": {"to": {}}},
        "annotations": {"readOnlyHint": True},
    },
}


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "guard.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
        mcp_options.check(tools := mcp_options.read(tmp_path / "guard.toml"), LISTED)
        return tools

    return load


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tools.sned]", "the server has no tool 'sned'. Did you mean 'send'?"),
        ("[tool.send]", "has 'tool' at its top"),
        ("[tools.send]\nneed_approval = true", "'need_approval', which is not an option. Did you mean"),
        ('[tools.send]\nneeds_approval = "false"', "needs_approval must be true or false"),
        ('[tools.send]\nkey = ["too"]', "key names 'too', which is not an argument of send"),
        ('[tools.send]\nkey = ["address.town"]', "names 'address.town'"),
        ('[tools.send]\nsecret = ["pim"]', "secret names 'pim'"),
        ('[tools.send]\nsummary = "To {whom}"', "summary names 'whom'"),
        ('[tools.send]\nsummary = "{pin}"\nsecret = "pin"', "cannot use the secret 'pin'"),
        ('[tools.send]\nidempotent = true\nsecret = "pin"', "cannot be idempotent"),
        ('[tools.send]\nscope = "project"', "scope needs a key"),
        ("[tools.sent]\nneeds_approval = true", "only reads"),
        ('[tools.send.verify]\ntool = "send"\nfound = "x"', "must only read"),
        ('[tools.send.verify]\ntool = "sent"', "needs 'found'"),
        ('[tools.send.verify]\ntool = "sent"\nfound = "x"\narguments = {who = "{to}"}', "names 'who'"),
        ("[tools.send", "is not valid TOML"),
        ("[tools.send]".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_mistake_in_the_file_is_refused_by_name(load, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        load(text)


def test_a_file_from_notepad_is_read(load):
    tools = load('\ufeff[tools.send]\r\nkey = "address.city"\r\nsummary = "À {to}"\r\n')

    assert tools == {"send": mcp_options.Settings(key=["address.city"], summary="À {to}")}


def test_a_template_is_filled_once_and_a_lone_field_keeps_its_type():
    arguments = {"to": "{pin}", "pin": 7, "edits": [{"text": "new"}]}

    filled = mcp_options.fill(
        {"a": "{{x}} {to}", "b": ["{pin}"], "c": "{edits.0.text}", "d": "{no}"}, arguments
    )

    assert filled == {"a": "{x} {pin}", "b": [7], "c": "new"}
