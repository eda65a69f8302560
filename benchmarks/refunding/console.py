"""The person on call, in a browser with no JavaScript. Only what a page offers can be pressed."""

from datetime import UTC, datetime

import httpx
from bs4 import BeautifulSoup, Tag


class Console:
    def __init__(self, http: httpx.Client, sign_in_link: str) -> None:
        self._http = http
        self.presses = 0
        self._show(http.get(sign_in_link))
        self._press("Sign in")
        self._queue = self._url

    def reconcile(self, export: bytes, covers_from: datetime, row_count: int | None = None) -> str:
        """Go from the queue as far as the pages allow, taking what they propose. Says where that ended."""
        covers = {"covers_from": covers_from, "covers_to": datetime.now(UTC)}
        self._show(self._http.get(self._queue))
        self._press("Reconcile")
        # Choosing the file is a press too.
        self.presses = 2
        self._press("Upload", files={"file": ("refunds.csv", export)})
        if not self._offered("Preview"):
            return "Refused at the upload"
        typed = {name: at.replace(tzinfo=None).isoformat() for name, at in covers.items()}
        if row_count is not None:
            typed["row_count"] = str(row_count)
        if not self._page.select_one("[name=column] option[selected]:not([value=''])"):
            # Nothing matches, and this person tries the usual column all the same.
            self.presses += 2
            typed |= {"column": "reference", "by": "idempotency_key"}
        self._press("Preview", typed)
        if self._offered("Preview"):
            return "Refused at the preview"
        if not self._offered("Apply and resume"):
            return "Settles nothing"
        happened, did_not, *_ = (figure.get_text() for figure in self._page.select("dd.figure"))
        self._press("Apply and resume")
        return f"Applied: {happened} happened, {did_not} did not"

    def is_job_pending(self) -> bool:
        self._show(self._http.get(self._url))
        return self._page.select_one("#pending") is not None

    def _offered(self, label: str) -> Tag | None:
        controls = self._page.select("a, button")
        return next((control for control in controls if control.get_text().strip() == label), None)

    def _press(
        self,
        label: str,
        typed: dict[str, str] | None = None,
        files: dict[str, tuple[str, bytes]] | None = None,
    ) -> None:
        control = self._offered(label)
        assert control, f"{self._url} does not offer {label}: {self._page.get_text(' ', strip=True)[:2000]}"
        self.presses += 1
        if control.name == "a":
            self._show(self._http.get(self._url.join(str(control["href"]))))
            return
        form = control.find_parent("form")
        assert form
        fields = [*form.select("input:not([type=file]), select, textarea"), control]
        data = {str(field["name"]): _value(field) for field in fields if field.has_attr("name")}
        action = self._url.join(str(form.get("action", "")))
        self._show(self._http.post(action, data=data | (typed or {}), files=files))

    def _show(self, response: httpx.Response) -> None:
        # A form that was refused comes back as a 400, with the reason.
        if response.status_code != httpx.codes.BAD_REQUEST:
            response.raise_for_status()
        self._url, self._page = response.url, BeautifulSoup(response.text, "html.parser")


def _value(field: Tag) -> str:
    shown = field.select_one("option[selected]") or field.select_one("option") or field
    return str(shown.get("value", ""))
