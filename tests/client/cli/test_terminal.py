"""An operator reads and decides from a terminal."""

import json
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

import safepoint
from safepoint._cli import main
from safepoint._cli.terminal.options import SUMMARIES, parser_for
from safepoint._privacy.seal_keys import new_key
from tests.client.fixtures import token_of
from tests.client.stops import crashing, held_for
from tests.support.server import SAFEPOINT, clean_env

HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e\r\nEvidence  forged"


class Terminal:
    def __init__(self, server, monkeypatch, capsys):
        self.token = token_of(server, operator="client-on-call")
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.out = self.err = ""

    def __call__(self, *arguments, exits=0):
        with self._monkeypatch.context() as patched:
            patched.setenv("SAFEPOINT_TOKEN", self.token)
            try:
                code = main.main(list(arguments))
            except SystemExit as usage:
                code = usage.code
        self.out, self.err = self._capsys.readouterr()
        assert code == exits, self.err
        return json.loads(self.out) if "--json" in arguments and self.out else self.out

    @property
    def evidence(self):
        [token] = re.findall(r"^Evidence  (\S+)$", self.out, re.M)
        return token

    def decide(self, *arguments, **expected):
        """On what the last command showed."""
        return self(*arguments, f"--evidence={self.evidence}", **expected)


@pytest.fixture
def terminal(server, client, monkeypatch, capsys):
    return Terminal(server, monkeypatch, capsys)


@pytest.fixture
def in_doubt(client, declare, provider, ticket):
    # The end of settle time changes the evidence, so it must not fall between a look and a decision.
    refund = declare(settle_seconds=600)
    provider.script = ["500"]
    with held_for("effect_unknown"), client.run(ticket):
        refund("A1")
    return refund


def test_effects_are_listed_across_runs_and_runs_by_agent(terminal, in_doubt, ticket):
    filters = ("--name", "refund", "--state", "unknown", "--search", "a1", "--since", "2020-01-01")
    assert re.search(rf"unknown +refund A1 +support +{ticket}", terminal("effects", *filters))
    assert terminal("effects", "--agent", "nobody", "--json") == []
    assert ticket in terminal("runs", "--agent", "support")
    assert terminal("runs", "--agent", "nobody") == "No runs.\n"
    terminal("effects", "--until", "soon", exits=2)
    assert "must be a time" in terminal.err


def test_a_doubt_is_found_settled_and_resumed(terminal, client, in_doubt, provider, ticket):
    assert re.search(rf"{ticket} +held +support .* effect_unknown", terminal("runs", "--status", "held"))
    [escalation] = terminal("escalations", "--search", ticket, "--json")
    assert escalation["message"] in terminal("escalations", "--search", ticket)
    assert re.search(r'unknown +refund A1\n.*"cents": 4000', terminal("show", escalation["run_id"]), re.S)

    terminal.decide("resolve", ticket, "refund", "applied", "--result", '"re_1"', "--note", "In the ledger.")
    terminal.decide("resume", ticket)

    with client.run(ticket):
        assert in_doubt("A1") == "re_1"
    assert provider.count("refund") == 1
    assert "client-on-call" in terminal("show", ticket, "--history").partition("History")[2]


@pytest.mark.parametrize(("decision", "payments"), [("approve", 1), ("refuse", 2)])
def test_show_prints_two_calls_that_may_be_the_same_and_the_commands_do_what_it_says(
    terminal, provider, ticket, monkeypatch, decision, payments
):
    if decision == "refuse":
        monkeypatch.setenv("SAFEPOINT_SEAL_KEY", new_key())

    @safepoint.effect(key=["reference"])
    def pay(reference, note):
        provider.send("pay", reference)

    note = "x" * 400
    with safepoint.Client() as client:
        with crashing(client.run(ticket)):
            pay("a41f", note)
        with held_for("replay_diverged"), client.run(ticket):
            pay("9c07", note)

        shown = terminal("show", ticket)
        assert f'happened: pay a41f with {{"reference": "a41f", "note": "{note}"}}' in shown
        assert re.search(
            rf'asked now: pay .*"reference": "9c07", "note": "{note}".\n +differing: reference\n', shown
        )
        meaning = {"approve": "if the same call", "refuse": "if different"}[decision]
        terminal.decide(*re.search(rf"{meaning}: safepoint (.*), then resume", shown)[1].split())
        terminal.decide("resume", ticket)
        with client.run(ticket):
            pay("9c07", note)

    assert provider.count("pay") == payments


def test_show_lists_what_a_replay_left_out(terminal, client, declare, ticket):
    refund = declare()
    with crashing(client.run(ticket)):
        refund("A1")
    with held_for("replay_diverged"), client.run(ticket):
        pass

    assert re.search(r"left out: refund A1\n +to let it finish: safepoint approve", terminal("show", ticket))


@pytest.mark.usefixtures("in_doubt")
def test_a_decision_needs_evidence_that_still_stands(terminal, desk, ticket):
    terminal("abandon", ticket, exits=2)
    assert "--evidence" in terminal.err
    seen = terminal("show", ticket, "--json")["evidence"]
    desk.decide("resolve", on="refund", outcome="applied")

    assert "applied" in terminal("abandon", ticket, f"--evidence={seen}", exits=1)

    assert "The facts have changed" in terminal.err
    assert terminal("abandon", ticket, f"--evidence={seen}", "--json", exits=1)["code"] == "evidence_changed"
    assert desk.status == "held"


@pytest.mark.slow
@pytest.mark.usefixtures("in_doubt")
def test_a_person_at_a_keyboard_decides_on_the_facts_shown_and_no_newer_ones(terminal, server, desk, ticket):
    def abandon(reply, meanwhile=lambda: None):
        ours, theirs = pty.openpty()
        env = clean_env() | {"SAFEPOINT_URL": server.url, "SAFEPOINT_TOKEN": terminal.token}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        with subprocess.Popen([*SAFEPOINT, "abandon", ticket], env=env, **streams) as process:
            os.close(theirs)
            shown = b""
            while b"[y/N]" not in shown:
                shown += os.read(ours, 65536)
            assert b"refund A1" in shown
            meanwhile()
            os.write(ours, reply)
        os.close(ours)
        return process.returncode, desk.status

    assert abandon(b"\n") == (1, "held")
    assert abandon(b"y\n", lambda: desk.decide("resolve", on="refund", outcome="applied")) == (1, "held")
    assert abandon(b"y\n") == (0, "abandoned")


def test_questions_are_answered_and_signals_sent(terminal, ticket):
    @safepoint.agent
    def consult(run):
        answers = [run.ask(n, "Which?", choices) for n, choices in enumerate([None, None, ["a", "b"], None])]
        return [*answers, run.wait_for("paid")]

    for decision, *more in [["approve"], ["refuse"], ["answer", "b"], ["answer", "--value", "null"]]:
        with pytest.raises(safepoint.Held):
            consult(ticket)
        assert ('choices: ["a", "b"]' in terminal("show", ticket)) == (more == ["b"])
        terminal.decide(decision, ticket, *more)
    with pytest.raises(safepoint.Suspended):
        consult(ticket)
    assert "Waiting\n  signal  paid" in terminal("show", ticket)
    terminal("signal", ticket, "paid", "--value", '{"cents": 5}')

    assert consult(ticket) == [True, False, "b", None, {"cents": 5}]


def test_a_persons_hold_leads_whatever_shows_its_run(terminal, in_doubt, ticket):
    said = "client-on-call stopped the run: “Fraud?”"

    assert said in terminal("hold", ticket, "--note", "Fraud?").splitlines()[0]

    assert said in terminal("runs", "--search", ticket)
    assert terminal("escalations", "--search", ticket).count(said) == 2


def test_a_run_is_stopped_given_up_and_cleaned_up(terminal, client, declare, desk, ticket):
    with crashing(client.run(ticket)):
        declare(undo=lambda effect: None)("A1")
        email = declare("email")
        email("A1")
        email("B2")
    expired_at = desk.run["expires_at"]

    terminal("hold", ticket)
    assert terminal("reverify", ticket, "--json")["results"] == []
    terminal("note", ticket, "The customer called.")
    terminal.decide("extend", ticket, "3600", "--note", "A holiday.")
    assert desk.run["expires_at"] > expired_at
    terminal.decide("abandon", ticket)
    terminal.decide("undo", ticket, "refund")
    assert "applied, ticked" in terminal.decide("tick", ticket, desk.effects[1]["id"])
    evidence = terminal.evidence
    terminal("tick", ticket, "email", f"--evidence={evidence}", exits=1)
    assert "2 effects named 'email'" in terminal.err
    assert terminal("acknowledge", ticket, f"--evidence={evidence}", "--json")["acknowledged_at"]

    undo = desk.of(f"undo:{desk.effect('refund')['id']}")
    assert undo.status == "ready"
    undo.decide("abandon")
    assert "The customer called." in terminal("show", ticket, "--history")


def test_what_an_agent_wrote_never_acts_on_the_terminal(terminal, client, ticket):
    @safepoint.effect(key=["text"], summary="{text}", link="{text}")
    def shout(text):
        raise TimeoutError(text)

    key = ticket + HOSTILE
    with held_for("effect_unknown"), client.run(key, title=HOSTILE, input=HOSTILE + "\ud800"):
        shout(HOSTILE)

    for command in (["runs", "--search", ticket], ["escalations", "--search", ticket], ["show", key]):
        for printed in (terminal(*command), terminal(*command, "--json") and terminal.out):
            assert printed.replace("\n", "").isprintable()
    assert terminal("show", key, "--json")["title"] == HOSTILE
    assert r"\x1b]0;owned" in terminal("show", key, "--history")
    terminal.decide("resume", key, exits=1)
    assert terminal.err.rstrip("\n").isprintable()


@pytest.mark.usefixtures("in_doubt")
def test_mistakes_are_named(terminal, server, client, ticket):
    client.start("elsewhere", f"{ticket}-2")
    for arguments, code, complaint in [
        (["show", f"{ticket}-3"], 1, "no run with the key"),
        (["runs", "--status", "stuck"], 1, "status"),
        (["undo", ticket, "charge", "--evidence=x"], 1, "no effect 'charge'"),
        (["signal", ticket, "paid", "--value", "NaN"], 2, "is not JSON"),
        (["answer", ticket, "--evidence=x"], 2, "TEXT"),
        (["runs", "--search", ticket, "--limit", "1"], 0, "more than 1"),
    ]:
        terminal(*arguments, exits=code)
        assert complaint in terminal.err
    terminal.token = token_of(server, agent="support")
    terminal("hold", ticket, exits=1)
    assert "--operator NAME" in terminal.err


def test_help_lists_every_command_with_no_server_package(monkeypatch, capsys):
    monkeypatch.setattr(main, "_server_commands", lambda: None)

    assert main.main(["--help"]) == 0

    assert set(re.findall(r"^  (\w+) ", capsys.readouterr().out, re.M)) > {"worker", *SUMMARIES}


def test_the_manual_has_every_command_and_its_examples_are_understood():
    manual = (Path(__file__).parents[3] / "docs/reference/terminal.md").read_text()
    examples = [shlex.split(line, comments=True) for line in re.findall(r"^safepoint (.+)", manual, re.M)]

    assert [parser_for(command).parse_args(rest) for command, *rest in examples]
    assert [name for name in SUMMARIES if f"`{name}" not in manual] == []


def test_a_key_is_ambiguous_even_if_a_large_result_ends_the_page(terminal, server, ticket):
    for token in (token_of(server, agent=name) for name in ("namesake-1", "namesake-2")):
        run = server.api(token, "/runs/claim", {"key": ticket})[1]["run"]
        server.api(token, f"/runs/{run['id']}/complete", {"epoch": 1, "result": "x" * 2**21 + "y"})
    assert len(server.api(terminal.token, f"/runs?{urlencode({'key': ticket})}")[1]["results"]) == 1

    terminal("show", ticket, exits=1)

    assert "Several runs have the key" in terminal.err
