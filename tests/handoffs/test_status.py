from tests.support.api import Agent, http

HANDOFF = {
    "task": "Move billing to the new API",
    "done": ["Wrote `client.py`", "Ported refunds"],
    "in_progress": ["Porting invoices"],
    "decisions": ["Keep the old ids"],
    "files_changed": ["billing/client.py"],
    "test_results": ["41 passed, 2 failed"],
    "blockers": [],
    "pending": ["Remove the flag"],
    "next_step": "Fix the rounding",
}


def status_md(caller, run):
    return http().get(f"/api/v1/runs/{run.id}/status.md", headers={"Authorization": f"Bearer {caller.token}"})


def test_status_md_has_the_hand_off_the_effects_and_what_people_said(agent, operator):
    run = agent.start()
    run.post("checkpoints", state=HANDOFF)
    run.send(result="re_1")
    run.send("email", outcome="unknown")
    run.release()
    operator.post(f"/runs/{run.id}/notes", {"note": "Ask finance first"})

    answer = status_md(agent, run)

    text = answer.content.decode()
    assert answer["Content-Type"] == "text/markdown; charset=utf-8"
    assert "## Done\n\n- Wrote `client.py`\n- Ported refunds\n" in text
    assert "## Next step\n\nFix the rounding\n" in text
    assert "### Already done. Do not do these again\n\n- refund" in text
    assert "Do not work around these\n\n- email" in text
    assert "- effect_unknown: " in text
    assert "on-call left a note. “Ask finance first”" in text


def test_a_run_with_no_checkpoint_has_a_status_that_only_its_own_agent_and_people_see(agent, operator):
    run = agent.start()

    assert b"- Checkpoint: none" in status_md(operator, run).content
    assert status_md(Agent("other"), run).status_code == 404
    assert "/api/v1/runs/{id}/status.md" in agent.get("/openapi.json")["paths"]
