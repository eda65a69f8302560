"""With no fault, the official servers answer through the guard as they do without it."""

import shutil

import pytest

from tests.support.server import eventually

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]


def both_ways(scene, command, script, **options):
    """What the script sees with no guard, which must also be what it sees with one."""
    seen = []
    for connect in (scene.connect, scene.guard):
        shutil.rmtree(scene.folder / "files", ignore_errors=True)
        (scene.folder / "files").mkdir()
        with connect(command, **options) as host:
            client = host.client
            about = [
                client.server_info,
                client.server_capabilities,
                client.instructions,
                host.ask("list_tools"),
            ]
            seen.append([*about, *script(host)])
    assert seen[0] == seen[1]
    return seen[0][len(about) :]


def calls(*pairs):
    return lambda host: [host.ask("call_tool", tool, arguments) for tool, arguments in pairs]


def test_the_filesystem_server_with_equal_writes_and_ordinary_errors(scene, npm):
    folder = scene.folder / "files"
    file, moved = str(folder / "timeout é.txt"), str(folder / "new" / "b.txt")
    edit = ("edit_file", {"path": file, "edits": [{"oldText": "END", "newText": "line\nEND"}]})
    script = calls(
        edit,
        ("write_file", {"path": file, "content": "\u2028 \x00 😀 {to}\nEND"}),
        edit,
        edit,
        ("edit_file", {"path": file, "edits": [{"oldText": "missing", "newText": ""}]}),
        ("edit_file", {"path": 7}),
        ("no_such_tool", {"$safepoint": "sealed"}),
        ("create_directory", {"path": str(folder / "new")}),
        ("move_file", {"source": file, "destination": moved}),
        ("directory_tree", {"path": str(folder)}),
        ("read_text_file", {"path": moved}),
    )

    results = both_ways(scene, npm("filesystem", folder), script)

    assert [at for at, result in enumerate(results) if result.is_error] == [0, 4, 5, 6]
    assert results[-1].content[0].text.endswith("line\nline\nEND")
    assert scene.states == ["not_applied", *["applied"] * 3, *["not_applied"] * 3, *["applied"] * 2]
    assert (scene.desk.status, scene.desk.codes) == ("completed", [])


@pytest.mark.thorough
def test_the_memory_server(scene, npm):
    scene.env["MEMORY_FILE_PATH"] = str(scene.folder / "files" / "memory.jsonl")
    people = [{"name": name, "entityType": "person", "observations": ["new"]} for name in ("Ann", "Bob")]
    script = calls(
        ("create_entities", {"entities": people}),
        ("create_relations", {"relations": [{"from": "Ann", "to": "Bob", "relationType": "knows"}]}),
        ("add_observations", {"observations": [{"entityName": "Nobody", "contents": ["x"]}]}),
        ("add_observations", {"observations": [{"entityName": "Ann", "contents": ["paid"]}]}),
        ("delete_entities", {"entityNames": ["Bob"]}),
        ("read_graph", {}),
    )

    *_, graph = both_ways(scene, npm("memory"), script)

    assert graph.structured_content["entities"] == [people[0] | {"observations": ["new", "paid"]}]
    assert scene.states == ["applied", "applied", "not_applied", "applied", "applied"]


def test_the_everything_server_with_all_that_is_not_a_tool_call(scene, npm):
    from mcp import MCPError, types

    heard, progress = set(), []

    async def sample(context, params):
        content = types.TextContent(type="text", text=f"About {params.messages[0].content.text}")
        return types.CreateMessageResult(role="assistant", content=content, model="none")

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ann"})

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///scratch", name="scratch")])

    async def hear(message):
        heard.add(message.method)

    async def advance(done, total, message):
        progress.append((done, total))

    def script(host):
        resource = host.ask("list_resources").resources[0].uri
        prompt = types.PromptReference(type="ref/prompt", name="completable-prompt")
        with pytest.raises(MCPError) as missing:
            host.ask("get_prompt", "missing")
        yield from (
            missing.value.error,
            host.ask("read_resource", resource),
            host.ask("list_resource_templates"),
        )
        yield from (host.ask("list_prompts"), host.ask("get_prompt", "args-prompt", {"city": "Oslo"}))
        yield host.ask("complete", prompt, {"name": "department", "value": "E"})
        yield from (host.ask("set_logging_level", "debug"), host.ask("subscribe_resource", resource))
        slow = {"duration": 0.2, "steps": 2}
        yield host.ask("call_tool", "trigger-long-running-operation", slow, progress_callback=advance)
        toggle = [host.call("toggle-subscriber-updates") for _ in range(2)]
        wanted = {f"notifications/{each}" for each in ("message", "resources/updated", "tools/list_changed")}
        eventually(lambda: heard >= wanted, 10)
        heard.clear()
        yield [text.split()[0] for text in toggle]
        yield from calls(
            ("get-tiny-image", {}),
            ("get-structured-content", {"location": "Chicago"}),
            ("get-roots-list", {}),
            ("trigger-sampling-request", {"prompt": "tides"}),
            ("trigger-elicitation-request", {}),
        )(host)

    abilities = {"sampling_callback": sample, "elicitation_callback": elicit, "list_roots_callback": roots}
    *_, rooted, sampled, elicited = both_ways(
        scene, npm("everything"), script, message_handler=hear, **abilities
    )

    assert ["scratch" in str(rooted), "tides" in str(sampled), "Ann" in str(elicited)] == [True] * 3
    assert progress[0] == (1, 2)
    assert progress.count((1, 2)) == 2
    assert scene.states == ["applied"] * 4
