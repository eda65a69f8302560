"""Makes the README's picture from a real `safepoint demo`. Needs chromium on PATH.

uv run python -m docs.screenshot
"""

import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.support.demo import Demo


def capture(page: Page, demo: Demo, path: Path) -> None:
    """Leaves the page on the run whose email is in doubt."""
    page.goto(demo.sign_in_link)
    page.get_by_role("button", name="Sign in").click()
    for key, status in (("ticket-2", "held"), ("ticket-3", "held"), ("ticket-4", "abandoned")):
        demo.once(key, status)
    page.get_by_role("link", name="about order A2").click()
    page.locator("button:enabled", has_text="It did not happen").wait_for()
    page.reload()
    page.screenshot(path=path)


if __name__ == "__main__":
    with Demo() as demo, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1310}, device_scale_factor=1.5)
        capture(page, demo, Path(__file__).with_name("console.png"))
