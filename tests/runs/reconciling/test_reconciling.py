"""Reconciling through the API and the console."""

import base64
import hashlib
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.utils import timezone

from core.accounts import audit
from core.backups import archive
from runs.console.run import drafts
from runs.models import Bulk, BulkItem, Event, Run, Upload
from runs.reconciling import previews
from runs.reports import metrics
from tests.runs.console.visitor import Visitor
from tests.support.api import Person


class Outage:
    """Each run sent one refund and heard nothing."""

    def __init__(self, agent, clock, names="abc", **intent):
        self.began, self.runs, self.keys = timezone.now() - timedelta(seconds=1), {}, {}
        for name in names:
            run = self.runs[name] = agent.start(name)
            run.effect = run.send(key=name, request={"order": f"order-{name}"}, outcome="unknown", **intent)
            self.keys[name] = run.effect["idempotency_key"]
            run.release()
        clock.sweep_after(600)

    def file(self, names):
        rows = (f"re_{name};{self.keys[name]};order-{name};succeeded\n" for name in names)
        return ("id;key;order;status\n" + "".join(rows)).encode()

    def body(self, names, **fields):
        period = {"covers_from": self.began.isoformat(), "covers_to": timezone.now().isoformat()}
        file = base64.b64encode(self.file(names)).decode()
        return {"effect": "refund", "file": file, "column": "key", "by": "idempotency_key"} | period | fields


def outcomes(answer):
    return {line["run_key"]: line["outcome"] for line in answer.ok["results"]}


def reconcile(operator, body, **fields):
    seen = operator.post("/reconciliations/preview", body).ok
    return operator.post("/reconciliations", body | {"evidence": seen["evidence"]} | fields)


@pytest.mark.parametrize("pair", [{}, {"column": "order", "by": "order"}])
def test_an_export_settles_each_doubt_and_the_runs_go_on(agent, operator, clock, pair):
    outage = Outage(agent, clock, "abcd", returns={"type": "string"})
    a, b, c, d = outage.runs.values()
    assert operator.decide(d, "hold", note="Wait for me.").ok
    body, before = outage.body("accd", name="refunds.csv", **pair), list(Run.objects.values())

    seen = operator.post("/reconciliations/preview", body)

    assert outcomes(seen) == {"a": "applied", "b": "not_applied", "c": "contradicted", "d": "applied"}
    assert list(Run.objects.values()) == before
    done = operator.post(
        "/reconciliations", body | {"evidence": seen["evidence"], "resume": True, "note": "Out."}
    )
    assert (done.ok["pending"], done["refused"]) == (0, 0)
    assert [run.codes for run in (c, d)] == [["effect_contradicted", "effect_unknown"], ["operator_hold"]]
    assert a.claim().ok
    assert b.claim().ok
    assert a.intend(key="a", request={"order": "order-a"})["result"] == "re_a"
    assert b.intend(key="b", request={"order": "order-b"})["action"] == "send"
    source = f"refunds.csv (SHA-256 {hashlib.sha256(outage.file('accd')).hexdigest()})"
    assert f"Reconciled with {source}, row 2. It has one row. Out." in a.events("resolved")[0]["message"]
    assert source in str(
        [line["message"] for line in operator.get("/audit")["results"] if "4 effects" in line["message"]]
    )
    [gauge] = [gauge for gauge in metrics.gauges() if gauge.name == "safepoint_reconciled_effects"]
    assert {s.labels["outcome"]: s.value for s in gauge.samples} == {
        "applied": 2,
        "not_applied": 1,
        "contradicted": 1,
    }
    assert not BulkItem.objects.exclude(result=None)
    assert reconcile(operator, outage.body("accd", **pair)).ok["id"] is None


@pytest.mark.parametrize("lost", ["bulk_confirmed", "reconciled"])
def test_a_job_and_its_audit_lines_begin_together_or_not_at_all(agent, operator, clock, monkeypatch, lost):
    outage, record = Outage(agent, clock, "a"), audit.record

    def dying(by, action, *did, **about):
        if action == lost:
            raise SystemExit
        return record(by, action, *did, **about)

    monkeypatch.setattr(audit, "record", dying)
    with pytest.raises(SystemExit):
        reconcile(operator, outage.body("a"))

    assert not {"bulk_confirmed", "reconciled"} & {
        line["action"] for line in operator.get("/audit")["results"]
    }
    assert not Bulk.objects.exclude(confirmed_at=None)


def test_a_long_past_is_left_out_unless_it_bears_on_a_doubt(agent, operator, clock, monkeypatch):
    monkeypatch.setattr(previews, "FEW_EFFECTS", 0)
    for name in ("order-a", "ORDER-B", "order-z", "order-y"):
        agent.start(f"old {name}").send(request={"order": name})
    clock.wait(3600)
    outage = Outage(agent, clock, "abcd")
    outage.keys["z"] = "another"

    seen = operator.post("/reconciliations/preview", outage.body("abczz", column="order", by="order"))

    assert outcomes(seen) == {
        "old order-z": "contradicted",
        "a": "unknown",
        "b": "unknown",
        "c": "applied",
        "d": "not_applied",
    }


def test_only_what_was_previewed_is_applied(agent, operator, clock):
    outage = Outage(agent, clock)
    body = outage.body("a")
    seen = {"evidence": operator.post("/reconciliations/preview", body)["evidence"]}
    for other in (outage.body("ab"), body | {"result_column": "id"}):
        assert operator.post("/reconciliations", other | seen).code == "evidence_changed"

    # Its worker was only slow, and the file turns out to lack something that happened.
    outage.runs["b"].report(outage.runs["b"].effect, "applied")

    assert operator.post("/reconciliations", body | seen).code == "evidence_changed"
    assert not Event.objects.filter(kind="resolved")
    assert outcomes(reconcile(operator, body)) == {"a": "applied", "c": "unknown"}


def test_a_row_that_cannot_be_the_result_is_announced_and_holds_the_run(agent, operator, clock):
    outage = Outage(agent, clock, "a", returns={"type": "integer"})
    done = reconcile(operator, outage.body("a"), resume=True).ok
    assert "must be a whole number" in done["warnings"][0]
    assert "result_missing" in outage.runs["a"].codes


def test_bad_terms_are_refused_by_name(agent, operator, clock):
    body = Outage(agent, clock, "a").body("a")
    for field, value in {
        "effect": "refnud",
        "column": "Key",
        "covers_from": "2030-01-31T09:00:00",
        "covers_to": "2001-01-01T00:00:00Z",
        "status_column": "status",
        "encoding": "hex",
        "file": "UEsDBA==",
    }.items():
        answer = operator.post("/reconciliations/preview", body | {field: value})
        assert (answer.status, field in str(answer)) == (400, True), answer


def upload(console, file):
    link = console.get("/").soup.find("a", string=lambda text: text and "Reconcile" in text)
    return console.get(link["href"]).press("Upload", file=SimpleUploadedFile("refunds.csv", file))


def test_the_console_proposes_previews_and_applies_and_then_keeps_no_file(agent, operator, clock):
    outage, console = Outage(agent, clock, returns={"type": "string"}), Visitor(operator)
    assert "Excel" in upload(console, b"PK\x03\x04").notice
    terms = upload(console, outage.file("ab"))
    assert terms.texts("option[selected]") == ["key", "UTC", "status", "id"]
    tokyo = [f"{at + timedelta(hours=9):%Y-%m-%dT%H:%M:%S}" for at in (outage.began, timezone.now())]
    period = {
        "covers_from": tokyo[0],
        "covers_to": tokyo[1],
        "status_column": "status",
        "result_column": "id",
        "row_count": "2",
    }

    refused = terms.press("Preview", **period | {"covers_to": "", "zone": "Asia/Tokyo"})
    assert "both ends" in refused.notice
    assert refused.soup.find(attrs={"name": "covers_from"})["value"] == tokyo[0]
    assert terms.press("Preview", **period).texts(".figure") == ["2", "0", "1", "0"]
    preview = refused.press("Preview", covers_to=tokyo[1])
    assert preview.texts(".figure") == ["2", "1", "0", "0"]
    address = preview.response.request["PATH_INFO"]
    assert Visitor(Person("other", "elsewhere")).get(address).status == 404

    assert "3 of 3" in preview.press("Apply and resume").text("h1")
    assert {run.status for run in outage.runs.values()} == {"ready"}
    assert [(bytes(kept.file), kept.draft) for kept in Upload.objects.all()] == [(b"", {})]
    assert "3 of 3" in console.get(address).text("h1")


def test_the_console_shows_a_new_preview_if_the_facts_moved_and_forgets_the_file(agent, operator, clock):
    outage, console = Outage(agent, clock), Visitor(operator)
    preview = upload(console, outage.file("ab")).press("Preview")
    assert operator.decide(outage.runs["a"], "resolve", outage.runs["a"].effect, outcome="not_applied").ok

    again = preview.press("Apply only", note="Mine.")

    assert "new preview" in again.notice
    assert (again.texts(".figure"), again.text("textarea")) == (["1", "0", "1", "1"], "Mine.")
    clock.sweep_after(3600)
    assert not Upload.objects.exists()


def test_erasing_a_run_deletes_the_files_that_may_have_its_row(agent, operator, administrator, clock):
    outage, other = Outage(agent, clock), agent.start("other")
    other.send("email")
    upload(Visitor(operator), outage.file("ab")).press("Preview")

    assert administrator.post(f"/runs/{other.id}/erase", {"abandon": True}).ok
    assert Upload.objects.exists()
    assert administrator.post(f"/runs/{outage.runs['a'].id}/erase", {"abandon": True}).ok
    assert not Upload.objects.exists()


@pytest.mark.slow
def test_a_backup_leaves_the_file_out(agent, operator, clock, tmp_path):
    upload(Visitor(operator), Outage(agent, clock, "a").file("a"))
    call_command("backup", tmp_path / "backup")
    rows = {table.name: len(list(table.rows)) for table in archive.read(tmp_path / "backup").contents}
    assert (rows[Run._meta.db_table], rows[Upload._meta.db_table]) == (1, 0)


def test_a_row_for_what_is_still_to_be_sent_warns_that_approving_sends_it(agent, operator, clock):
    outage = Outage(agent, clock, "a")
    run = outage.runs["a"]
    assert operator.decide(run, "resolve", run.effect, outcome="not_applied").ok

    assert outcomes(reconcile(operator, outage.body("a"), resume=True)) == {"a": "contradicted"}

    assert "it may be sent again" in str(run.get()["findings"])
    assert reconcile(operator, outage.body("a")).ok["id"] is None


@pytest.mark.parametrize("button", ["It happened", "Approve: send it again"])
def test_a_write_off_that_is_contradicted_can_be_taken_back(agent, operator, clock, button):
    outage = Outage(agent, clock, "a", returns={"type": "string"})
    run = outage.runs["a"]
    assert operator.decide(run, "resolve", run.effect, outcome="not_applied").ok
    assert operator.decide(run, "resolve", run.effect, outcome="applied").code == "not_unknown"
    reconcile(operator, outage.body("a"))
    assert operator.decide(run, "resolve", run.effect, outcome="not_applied").code == "not_unknown"
    [listed] = operator.get("/escalations?code=effect_contradicted")["results"]
    assert listed["remedies"] == ["approve", "resolve"]

    page = Visitor(operator).get(f"/runs/{run.id}")
    page.press(button, then_resume="on", **{drafts.field(drafts.RESULT, run.effect["id"]): "re_a"})

    assert run.claim().ok
    told = run.intend(key="a", request={"order": "order-a"}).ok
    wanted = ("skip", "re_a") if button == "It happened" else ("send", None)
    assert (told["action"], told.get("result")) == wanted


def test_a_later_export_can_be_given_when_no_doubt_is_left_and_overlap_is_pointed_out(agent, operator, clock):
    outage = Outage(agent, clock, "a")
    reconcile(operator, outage.body("a"), resume=True)
    console = Visitor(operator)

    start = console.get(console.get("/effects?name=refund").soup.find("a", string="Reconcile")["href"])
    preview = start.press("Upload", file=SimpleUploadedFile("r.csv", outage.file("aa")))
    preview = preview.press("Preview", column="key")

    assert preview.texts(".figure") == ["0", "0", "0", "1"]
    assert "If pages overlap" in preview.text(".notice.warn")


def test_a_file_that_is_used_again_does_not_write_off_the_second_send(agent, operator, clock):
    outage = Outage(agent, clock, "ab")
    run = outage.runs["b"]
    assert outcomes(reconcile(operator, outage.body("a", row_count=1), resume=True))["b"] == "not_applied"
    assert run.claim().ok
    run.send(key="b", request={"order": "order-b"}, outcome="unknown")
    run.release()
    clock.sweep_after(600)

    again = reconcile(operator, outage.body("a", row_count=1))

    assert outcomes(again) == {"b": "unknown"}
    assert "may be an earlier export" in again["warnings"][0]


def test_a_file_that_may_be_cut_short_is_checked_or_warned_of(agent, operator, clock):
    began = timezone.now()
    before = {name: agent.start(name).send(key=name)["idempotency_key"] for name in "uvw"}
    clock.wait(1)
    outage = Outage(agent, clock, "ab")
    outage.began = began
    outage.keys |= before

    def preview(names, **fields):
        return operator.post("/reconciliations/preview", outage.body(names, **fields))

    [warning] = preview("uvwa").ok["warnings"]
    assert warning.startswith("1 effect with no row would be sent again. The file may have been cut short.")
    assert outcomes(preview("uvwa", check_whole=True))["b"] == "unknown"
    assert outcomes(preview("uvwa", row_count=5))["b"] == "unknown"
    assert outcomes(preview("uvwa", row_count=4))["b"] == "not_applied"
    assert preview("uvwab").ok["warnings"] == []

    outage.keys |= {name: agent.start(name).send(key=name)["idempotency_key"] for name in "xyz"}
    clock.wait(1)
    assert outcomes(preview("uvwaxyz", check_whole=True))["b"] == "not_applied"


def test_what_a_file_settled_does_not_show_that_file_to_be_whole(agent, operator, clock):
    body = Outage(agent, clock, "abc").body("ac", check_whole=True)
    assert outcomes(reconcile(operator, body)) == {"a": "applied", "b": "unknown", "c": "applied"}
    assert outcomes(reconcile(operator, body)) == {"b": "unknown"}


def test_the_period_that_the_console_asks_for_is_enough(agent, operator, clock):
    clock.wait(1.5 - timezone.now().microsecond / 1e6)
    terms = upload(Visitor(operator), Outage(agent, clock, "ab").file("a"))
    began, ended = (text.removesuffix(" UTC") for text in terms.texts("form strong"))
    period = {"covers_from": began, "covers_to": ended}
    assert "may have been cut short" in terms.press("Preview", **period).text(".notice.warn")
    assert terms.press("Preview", **period, row_count="1").texts(".figure") == ["1", "1", "0", "0"]
