"""What becomes of a call to a real MCP server, in every framework. Calls are counted at the server."""

import asyncio
import signal

import pytest

import safepoint
from safepoint._privacy.seal_keys import new_key
from safepoint.testing import offline
from tests.client.adapters import mcp_hosts as hosts
from tests.client.adapters.mcp_scripts import Death, calling, framework
from tests.client.adapters.minds import talk
from tests.client.adapters.world import Call
from tests.client.desk import Desk
from tests.client.fixtures import token_of

pytestmark = pytest.mark.slow
thorough = pytest.mark.thorough
__all__ = ["framework"]


def post(framework, ticket, shop, replies, form="plain", url=None, **options):
    async def stay():
        with safepoint.Client() as client:
            async with client.run(ticket, lease_seconds=120) as run:
                return await hosts.converse(
                    framework, run, url or shop.folder, calling(*replies), form, **options
                )

    return asyncio.run(stay())


@pytest.fixture
def posting(client, framework, ticket, shop):
    return lambda *replies, **options: post(framework, ticket, shop, replies, **options)


@pytest.fixture
def killed(framework, server, ticket, shop, spawn):
    def killed(*replies, form="plain"):
        shop.arrange("kill the agent")
        process = spawn(post, framework, ticket, shop, replies, form)
        process.join(120)
        assert process.exitcode == -signal.SIGKILL
        # In place of a short lease, which on a busy machine can lapse before the kill.
        agent = Desk(server, token_of(server, agent="support"), ticket)
        agent.call(f"/runs/{agent.run['id']}/release", {"epoch": agent.run["epoch"]})

    return killed


@pytest.mark.parametrize(
    "form", ["plain", pytest.param("stream", marks=thorough), pytest.param("sub-agent", marks=thorough)]
)
def test_killed_just_after_a_write_it_asks_a_person_and_never_writes_again(killed, posting, shop, desk, form):
    killed("send", "label", form=form)
    with pytest.raises(safepoint.Held):
        posting("send", "label", form=form)
    assert (desk.codes, desk.effect("send")["summary"]) == (["effect_unknown"], "Send on post")

    desk.resolve_and_resume("send", "applied")

    assert "This call took effect" in posting("send", "label", form=form)
    assert (shop.read("calls"), desk.status) == (["send", "label"], "completed")


@pytest.mark.parametrize(
    ("framework", "form"),
    [
        ("pydantic-ai", "bare"),
        ("openai-agents", "bare"),
        pytest.param("openai-agents", "own config", marks=thorough),
        ("langgraph", "bare"),
    ],
    indirect=["framework"],
)
def test_a_sub_agent_that_starts_again_repeats_none_of_its_writes(posting, shop, desk, form):
    shop.arrange("lose the answer")
    with pytest.raises(safepoint.Held):
        posting("send", "send", form=form)
    desk.resolve_and_resume("send", "applied", force=True)

    first, second = posting("send", "send", form=form).split(" | ")

    assert ("This call took effect" in first, "send done" in second) == (True, True)
    assert (shop.read("calls"), desk.status) == (["send", "send"], "completed")


@thorough
def test_a_killed_sub_agent_that_then_words_its_write_otherwise_holds_the_run(killed, posting, shop, desk):
    killed("send", form="bare")
    desk.resolve_and_resume("send", "applied", force=True)

    with pytest.raises(safepoint.Held):
        posting("send:B2", form="bare")

    assert (shop.read("calls"), desk.codes) == (["send"], ["effect_mismatch"])


@thorough
def test_a_sub_agent_hears_of_a_persons_refusal_and_goes_on(posting, shop, desk):
    options = {"form": "bare", "mcp_tools": {"send": {"needs_approval": True}}}
    with pytest.raises(safepoint.Held):
        posting("label", "send", "stamp", **options)
    desk.decide("refuse", note="Not today.")

    assert "Not today." in posting("label", "send", "stamp", **options)
    assert (shop.read("calls"), desk.status) == (["label", "stamp"], "completed")


@thorough
def test_a_replayed_write_does_not_pass_for_the_one_after_an_error(framework, client, ticket, shop, desk):
    # LangChain's models mishandle any other than an Exception.
    crash = ZeroDivisionError if framework == "langgraph" else Death
    script, crashes = calling("label", "send", "send"), [crash]

    def mind(heard):
        if crashes and len(heard.results) == 1:
            shop.arrange("refuse")
        if crashes and len(heard.results) == 2:
            raise crashes.pop()
        return script(heard)

    async def stay():
        async with client.run(ticket) as run:
            await hosts.converse(framework, run, shop.folder, mind, "bare")

    with pytest.raises((crash, BaseExceptionGroup)):
        asyncio.run(stay())
    with pytest.raises(safepoint.Held):
        asyncio.run(stay())

    assert (shop.read("calls"), desk.codes) == (["label", "send"], ["approval_needed"])


@thorough
def test_killed_just_after_an_idempotent_write_it_sends_it_again_by_itself(killed, posting, shop, desk):
    killed("label")

    assert "label done" in posting("label")
    assert (shop.read("calls"), desk.status) == (["label", "label"], "completed")


def test_equal_writes_are_all_sent_and_neither_a_read_nor_an_error_asks_anybody(posting, shop, desk):
    shop.arrange("refuse")

    heard = posting("send", "label", "send send", "look", "send", "stamp")

    assert "No such mailbox." in heard.partition(" | ")[0]
    assert shop.read("calls") == ["send", "label", "send", "send", "look", "send", "stamp"]
    assert sorted((each["name"], each["state"]) for each in desk.effects) == [
        ("label", "applied"),
        *[("send", "applied")] * 3,
        ("send", "not_applied"),
        ("stamp", "applied"),
    ]
    assert (desk.status, desk.codes) == ("completed", [])


@thorough
@pytest.mark.parametrize("fault", ["die", "lose the answer"])
def test_a_write_with_no_clear_answer_holds_the_run_before_the_model_can_try_again(
    posting, shop, desk, fault
):
    shop.arrange(fault)

    with pytest.raises(safepoint.Held):
        posting("send", "send")

    assert (shop.read("calls"), desk.states) == (["send"], {"send": "unknown"})


@thorough
def test_a_write_that_did_not_happen_is_sent_when_the_run_goes_on(posting, shop, desk):
    shop.arrange("die")
    with pytest.raises(safepoint.Held):
        posting("send")

    desk.resolve_and_resume("send", "not_applied", force=True)

    assert ("send done" in posting("send"), shop.read("calls")) == (True, ["send", "send"])


@thorough
def test_the_same_call_just_after_an_error_needs_approval_however_often_it_is_refused(posting, shop, desk):
    shop.arrange("refuse")
    replies = "send", "look", "send", "send"
    with pytest.raises(safepoint.Held):
        posting(*replies)
    assert "Send on post (again, after an error)" in [each["summary"] for each in desk.effects]
    desk.decide("refuse", note="It did go out.")
    with pytest.raises(safepoint.Held):
        posting(*replies)
    assert (desk.codes, shop.read("calls")) == (["approval_needed"], ["send", "look"])

    desk.decide("approve")

    assert "It did go out." in posting(*replies)
    assert shop.read("calls") == ["send", "look", "send"]


@thorough
@pytest.mark.parametrize("form", ["plain", "sub-agent"])
def test_the_users_word_outranks_the_servers_hints(posting, desk, form):
    posting("send", "look", form=form, mcp_tools={"look": {"read_only": False}, "*": {"read_only": True}})

    assert desk.states == {"look": "applied"}


@thorough
def test_a_result_that_only_the_effect_has_is_given_again_whole(
    posting, shop, framework, ticket, monkeypatch
):
    from safepoint._adapters.mcp_calls import McpCall

    make, results = McpCall.make, []

    async def dying(*given):
        results.append(await make(*given))
        if len(results) == 1:
            raise Death
        return results[-1]

    monkeypatch.setattr(McpCall, "make", dying)
    with pytest.raises((Death, BaseExceptionGroup)):
        posting("stamp")
    posting("stamp")

    assert (results[1], shop.read("calls")) == (results[0], ["stamp"])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["send"], "must be a dict such as"),
        ({"send": "read"}, "must be a dict such as"),
        ({"send": {"readonly": True}}, "'readonly', which is not an option here. Did you mean 'read_only'"),
        ({"send": {"key": ["to"]}}, "'key', which is not an option here. It takes read_only"),
        ({"send": {"idempotent": "no"}}, "idempotent must be true or false"),
        ({"send": {"read_only": True, "needs_approval": True}}, "would do nothing"),
        ({"*": {}, "send": {"needs_approval": True}}, r"would do nothing, since '\*' comes before it"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(kit, client, ticket, given, words):
    with pytest.raises(safepoint.UsageError, match=f"mcp_tools.*{words}"):
        talk(kit, client, ticket, kit.agent(calling()), mcp_tools=given)


@thorough
def test_a_mistyped_name_stops_the_write_that_it_was_meant_for(posting, shop):
    with pytest.raises(safepoint.UsageError, match=r"'sned'.*Did you mean 'send'"):
        posting("look", "send", mcp_tools={"sned": {"needs_approval": True}})

    assert shop.read("calls") == ["look"]


@thorough
def test_only_a_name_that_the_agent_has_no_tool_for_is_logged(posting, caplog):
    posting(
        "send",
        "label",
        mcp_tools={"stamp": {"summary": "Stamp {to}"}, "label": {"summary": "To {to}"}, "fax": {}},
    )

    assert [each[:16] for each in caplog.messages if "mcp_tools" in each] == ["mcp_tools['fax']"]


@thorough
def test_arguments_that_the_server_cannot_take_ask_nobody_even_twice(framework, client, ticket, shop, desk):
    def mind(heard):
        return str(heard.results) if heard.results[1:] else [Call("send", {}, str(len(heard.results)))]

    async def stay():
        async with client.run(ticket) as run:
            return await hosts.converse(framework, run, shop.folder, mind)

    assert "required" in asyncio.run(stay())
    assert (desk.status, desk.states) == ("completed", {"send": "not_applied"})


@thorough
@pytest.mark.parametrize("framework", ["langgraph"], indirect=True)
def test_a_servers_question_goes_to_a_person_and_leaves_no_doubt(posting, shop, desk):
    with pytest.raises(safepoint.Held):
        posting("insure")

    desk.decide("answer", answer={"responses": {"sure": {"action": "accept", "content": {}}}})

    assert ("insure done" in posting("insure"), shop.read("calls")) == (True, ["insure"])


@thorough
def test_a_timeout_over_http_holds_the_run_and_is_not_the_models_to_retry(posting, shop, desk):
    shop.arrange("hang")

    with hosts.over_http(shop.folder) as url, pytest.raises(safepoint.Held):
        posting("send", "send", url=url)

    assert (shop.read("calls"), desk.states) == (["send"], {"send": "unknown"})


@thorough
def test_killed_with_two_writes_under_way_each_is_settled_by_itself(killed, posting, shop, desk):
    shop.arrange("hang")
    killed("send label")
    with pytest.raises(safepoint.Held):
        posting("send label")
    assert sorted(shop.read("calls")) == ["label", "send"]

    desk.resolve_and_resume("send", "applied", result="Letter 17")

    first, second = posting("send label").split(" | ")
    assert ("Letter 17" in first, "label done" in second) == (True, True)
    assert (sorted(shop.read("calls")), desk.status) == (["label", "label", "send"], "completed")


@thorough
def test_a_tools_options_ask_for_approval_and_say_what_its_errors_mean(posting, shop, desk):
    given = {"needs_approval": True, "summary": "Write to {to}", "unknown_on": "no such mailbox"}
    shop.arrange("refuse")
    with pytest.raises(safepoint.Held):
        posting("send", mcp_tools={"send": given})
    assert (desk.effect("send")["summary"], shop.read("calls")) == ("Write to A1", [])

    desk.decide("approve")

    with pytest.raises(safepoint.Held):
        posting("send", mcp_tools={"send": given})
    assert (desk.states, shop.read("calls")) == ({"send": "unknown"}, ["send"])


@thorough
def test_an_effect_of_the_tools_name_is_never_taken_for_it(killed, framework, client, ticket, shop):
    killed("label")
    own = []

    @safepoint.effect(key=["to"], idempotent_seconds=3600)
    def label(to):
        own.append(to)

    async def stay():
        async with client.run(ticket) as run:
            await hosts.converse(framework, run, shop.folder, calling("label"))
            label("B2")

    asyncio.run(stay())

    assert (own, shop.read("calls")) == (["B2"], ["label", "label"])


@thorough
@pytest.mark.parametrize("framework", ["openai-agents"], indirect=True)
def test_under_a_seal_a_lost_call_is_sent_again_and_its_arguments_stay_unread(
    killed, posting, shop, desk, monkeypatch
):
    monkeypatch.setenv("SAFEPOINT_SEAL_KEY", new_key())
    killed("label")

    assert "label done" in posting("label")
    assert (shop.read("calls"), desk.effect("label")["request"]["$safepoint"]) == (["label"] * 2, "sealed")


@thorough
def test_offline_the_calls_are_made_and_listed(framework, shop):
    shop.arrange("refuse")

    with offline() as test:
        post(framework, "ticket-1", shop, ["send", "look", "label"])

    assert shop.read("calls") == ["send", "look", "label"]
    assert [call.name for call in test.effects] == ["send", "label"]
