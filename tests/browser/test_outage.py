"""The demo's outage, from the shop's button to the last voucher."""

import csv
import re
from collections import Counter
from datetime import UTC, datetime

import pytest
import urllib3
from playwright.sync_api import expect

from examples.support.outage import CUSTOMERS
from tests.browser.test_decisions import button
from tests.browser.test_end_to_end import sign_in
from tests.support.demo import Demo
from tests.support.server import eventually

pytestmark = pytest.mark.slow


def issued(demo):
    with urllib3.PoolManager() as http:
        export = http.request("GET", f"{demo.shop_url}/vouchers.csv").data.decode()
    return Counter(row["customer"] for row in csv.DictReader(export.splitlines()))


def test_the_breaker_trips_and_the_shops_export_settles_its_doubts(new_page):
    shop, page = new_page(), new_page()
    with Demo() as demo:
        shop.goto(demo.shop_url)
        button(shop, "Start the outage").click()
        export = shop.get_by_role("link", name="the shop's export")
        export.wait_for(timeout=60_000)
        assert issued(demo).total() == 3

        sign_in(page, demo)
        expect(page.locator("#banners")).to_contain_text("The breaker paused the effect voucher")
        expect(page.locator("#banners")).to_contain_text("7 runs wait")
        # Its own trial would take 30 seconds.
        page.get_by_role("button", name="Lift the pause").click()
        for customer in CUSTOMERS[5:]:
            demo.once(f"voucher-{customer}", "completed")
        doubts = demo.ask("/effects?name=voucher&state=unknown")["results"]
        settled = max(datetime.fromisoformat(effect["settles_at"]) for effect in doubts)
        eventually(lambda: datetime.now(UTC).replace(microsecond=0) > settled)

        until = datetime.now(UTC)
        with shop.expect_download() as download:
            export.click()
        since = re.search(r"from (\S+) (\S+) UTC", shop.locator("#outage").inner_text()).expand(r"\1T\2")
        page.reload()
        page.locator("[data-group]", has_text="voucher").get_by_role("link", name="Reconcile").click()
        page.get_by_label("The provider's export").set_input_files(download.value.path())
        button(page, "Upload").click()
        page.locator("[name=covers_from]").fill(since)
        page.locator("[name=covers_to]").fill(f"{until:%Y-%m-%dT%H:%M:%S}".removesuffix(":00"))
        expect(shop.locator("#rows")).to_have_text("10")
        page.locator("[name=row_count]").fill("10")
        page.locator("[name=zone]").select_option("UTC")
        button(page, "Preview").click()
        expect(page.locator("h1")).to_have_text("Decide 5 effects?")
        button(page, "Apply and resume").click()

        for customer in CUSTOMERS[:5]:
            demo.once(f"voucher-{customer}", "completed")
        assert issued(demo) == Counter(CUSTOMERS)
