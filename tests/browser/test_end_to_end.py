"""The console of a real server, with agents that really are killed."""

import os
import subprocess
from collections import Counter

import pytest
from playwright.sync_api import expect

from docs.screenshot import capture
from tests.browser.test_decisions import button, press
from tests.support.demo import Demo
from tests.support.server import Server

pytestmark = pytest.mark.slow


def sign_in(page, server):
    page.goto(server.sign_in_link)
    button(page, "Sign in").click()
    page.wait_for_url(f"{server.url}/")


def test_deciding_in_the_demo_makes_its_agent_carry_on_and_each_thing_happens_once(new_page, tmp_path):
    page = new_page()
    with Demo() as demo:
        capture(page, demo, tmp_path / "console.png")

        press(page, "It happened", "The run is resumed.")

        expect(page.locator("h1")).to_have_text("The run completed.")
        assert demo.counts("A2") == Counter(pickups=1, refunds=1, emails=1)
    assert (tmp_path / "console.png").read_bytes().startswith(b"\x89PNG")


def test_the_code_on_an_empty_installation_does_what_it_says(new_page):
    page = new_page()
    with Server() as server:
        sign_in(page, server)
        set_up, program, command = page.locator("#with-code pre").all_text_contents()
        (server.folder / "first_agent.py").write_text(program)
        # As in a new terminal after `uv run`: neither the server's programs nor its data folder are known.
        env = server.env | {"PATH": os.defpath}
        del env["SAFEPOINT_DATA_DIR"]

        def run():
            script = ["bash", "-c", f"{set_up}\n{command}"]
            return subprocess.run(
                script, cwd=server.folder, env=env, capture_output=True, text=True, timeout=90
            )

        assert run().stdout == "Sent an email to someone@example.com\n"
        page.get_by_role("link", name="Email someone@example.com").click()
        press(page, "It happened", "The run is resumed.")
        assert run().stdout == "Welcomed.\n"
