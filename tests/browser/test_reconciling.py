"""From the queue to resumed runs, in a browser."""

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from tests.runs.reconciling.test_reconciling import Outage


@pytest.mark.slow
def test_five_presses_clear_a_group_and_back_keeps_what_was_typed(page, agent, clock):
    outage = Outage(agent, clock)
    began, now = (f"{at:%Y-%m-%dT%H:%M:%S}".removesuffix(":00") for at in (outage.began, timezone.now()))
    page.reload()

    page.get_by_role("link", name="Reconcile").click()
    file = {"name": "refunds.csv", "mimeType": "text/csv", "buffer": outage.file("ab")}
    page.get_by_label("The provider's export").set_input_files(file)
    page.get_by_role("button", name="Upload").click()
    page.locator("[name=covers_from]").fill(began)
    page.locator("[name=covers_to]").fill(now)
    page.get_by_label("Rows that the provider lists").fill("2")
    page.get_by_role("button", name="Preview").click()
    page.wait_for_url("**/preview?*")
    page.reload()
    page.go_back()
    expect(page.locator("[name=covers_from]")).to_have_value(began)
    page.go_forward()
    page.get_by_role("button", name="Apply and resume").click()

    expect(page.locator("h1")).to_contain_text("3 of 3")
    assert {run.status for run in outage.runs.values()} == {"ready"}
