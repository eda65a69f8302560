"""Connections, retries, TLS and proxies, against servers that misbehave on cue."""

import asyncio
import base64
import json
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trustme

import safepoint
from safepoint._http.transport import NoReply, Transport, proxy_for
from tests.client.loopback import HANG_UP, Loopback

OK = (200, {})


def answering(*answers, **options):
    """These answers in turn, and then the last one for ever."""
    waiting = list(answers)
    return Loopback(lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0], **options)


@pytest.fixture(params=["sync", "async"])
def report(request):
    if request.param == "sync":
        return lambda client: client.report_change("order:1")
    return lambda client: asyncio.run(client.areport_change("order:1"))


@pytest.fixture(autouse=True)
def _no_proxy_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_requests_share_one_connection_and_each_has_its_own_idempotency_key(report):
    with answering(OK) as stub, safepoint.Client(f"{stub.url}/", "token") as client:
        report(client)
        report(client)

    first, second = stub.seen
    assert (first.path, first.headers["Authorization"]) == ("/api/v1/changes", "Bearer token")
    assert first.connection is second.connection
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]


@pytest.mark.parametrize("retry_seconds", [0, 30])
def test_a_connection_that_was_closed_while_idle_is_replaced(report, retry_seconds):
    with answering(OK) as stub, safepoint.Client(stub.url, "t", retry_seconds=retry_seconds) as client:
        report(client)
        stub.close_connections()
        report(client)

    first, second = stub.seen
    assert first.connection is not second.connection


@pytest.mark.parametrize(
    "failure",
    [
        HANG_UP,
        (502, b"<html>"),
        (503, {}),
        (429, {}),
        (404, b"404 page not found"),
        (521, b"<html>Web server is down</html>"),
        (500, b"<html>"),
        (403, {"code": "forbidden", "message": "by the gateway"}),
        (409, {"code": "conflict"}),
        (302, b"", {"Location": "/maintenance"}),
        (200, b"<html>Back soon</html>"),
        (200, b"{", {"Content-Length": 9, "Connection": "close"}),
    ],
    ids=["lost reply", "502", "503", "429", "404", "521", "500", "403", "409", "302", "200", "cut short"],
)
def test_a_request_with_no_usable_reply_is_sent_again_as_the_same_request(report, failure):
    with answering(failure, failure, OK) as stub, safepoint.Client(stub.url, "t") as client:
        report(client)

    assert len(stub.seen) == 3
    assert len({(seen.headers["Idempotency-Key"], seen.body) for seen in stub.seen}) == 1


@pytest.mark.parametrize(
    "answer",
    [
        (200, b'4\r\n{"a"\r\n3\r\n:1}\r\n0\r\n\r\n', {"Transfer-Encoding": "chunked"}),
        (200, b'{"a":1}', {"Connection": "close"}),
        (200, b'{"a":1}', {"X-Long": "x" * 20_000}),
        (200, b'{"a":1' + b" " * 200_000 + b"}"),
    ],
    ids=["chunked", "closing", "long head", "long body"],
)
def test_an_answer_is_read_whole_however_a_proxy_frames_it(answer):
    with answering(answer) as stub:
        transport = Transport(f"{stub.url}/under", "t")
        answers = [transport.exchange("GET", "/a b?c=%C3%A9", None, None, 5) for _ in range(2)]
        transport.close()

    assert [json.loads(each.body) for each in answers] == [{"a": 1}] * 2
    assert [seen.path for seen in stub.seen] == ["/under/api/v1/a%20b?c=%C3%A9"] * 2


def test_an_interim_answer_is_not_taken_for_the_answer():
    def respond(seen):
        seen.connection.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
        return 200, seen.body

    with Loopback(respond) as stub, closing(Transport(stub.url, "t")) as transport:
        answers = [transport.exchange("POST", "/a", body, None, 5)[:2] for body in (b"1", b"2")]

    assert answers == [(200, b"1"), (200, b"2")]


def test_after_one_kept_connection_fails_the_others_are_not_tried():
    together, dropped = threading.Barrier(3), set()

    def respond(seen):
        if seen.body == b"together":
            together.wait(30)
            dropped.add(seen.connection)
        elif seen.connection in dropped:
            # Behind a firewall that has forgotten them, each would cost a whole timeout.
            return HANG_UP
        return OK

    with Loopback(respond) as stub, closing(Transport(stub.url, "t")) as transport:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: transport.exchange("POST", "/a", b"together", None, 30), range(3)))
        with pytest.raises(NoReply):
            transport.exchange("GET", "/a", None, None, 30)

        assert transport.exchange("GET", "/a", None, None, 30).status == 200


def test_a_server_that_stays_away_is_unavailable_and_retryable(report):
    with answering(HANG_UP) as stub, safepoint.Client(stub.url, "t", retry_seconds=0.1) as client:
        with pytest.raises(safepoint.Unavailable, match=stub.url) as halted:
            report(client)

        assert halted.value.retryable


@pytest.mark.parametrize(("retry_seconds", "warnings"), [(30, 1), (2, 0)])
def test_a_long_wait_is_logged_once_and_a_brief_one_not_at_all(caplog, retry_seconds, warnings):
    with (
        answering(HANG_UP, HANG_UP, HANG_UP, OK) as stub,
        safepoint.Client(stub.url, "t", retry_seconds=retry_seconds) as client,
    ):
        client.report_change("order:1")

    assert caplog.text.count("Waiting for the Safepoint server") == warnings


def test_a_refusal_is_not_retried_and_names_the_field(report):
    problem = {
        "code": "invalid",
        "detail": "The request is not valid.",
        "errors": {"resource": ["Too long."]},
    }

    with answering((400, problem)) as stub, safepoint.Client(stub.url, "t") as client:
        with pytest.raises(safepoint.ApiError, match="resource: Too long") as refused:
            report(client)

        assert (refused.value.status, refused.value.code, len(stub.seen)) == (400, "invalid", 1)


@pytest.mark.parametrize(
    "answer",
    [(200, b"<html>Welcome</html>"), (404, {"message": "no route"}), (400, {"code": 7, "errors": ["no"]})],
)
def test_an_answer_from_something_else_points_at_the_address(answer):
    with (
        answering(answer) as stub,
        safepoint.Client(stub.url, "t", retry_seconds=0) as client,
        pytest.raises(
            safepoint.Unavailable, match=rf"\(BaseHTTP.*\) answered {answer[0]}. Check SAFEPOINT_URL"
        ),
    ):
        client.report_change("order:1")


def test_a_success_from_something_else_does_not_enter_a_run():
    with (
        answering((200, {"ok": True})) as stub,
        safepoint.Client(stub.url, "t", retry_seconds=0) as client,
        pytest.raises(safepoint.Unavailable, match="Check SAFEPOINT_URL"),
        client.run("ticket"),
    ):
        pytest.fail("The run was entered.")


def test_a_fault_in_the_server_itself_is_not_retried():
    with answering((500, {"code": "server_error", "detail": "See the log."})) as stub:
        with safepoint.Client(stub.url, "t") as client, pytest.raises(safepoint.Unavailable, match="the log"):
            client.report_change("order:1")

        assert len(stub.seen) == 1


def test_a_redirect_is_not_followed_so_the_token_goes_nowhere_else():
    with answering(OK) as elsewhere, answering((307, b"", {"Location": elsewhere.url})) as stub:
        client = safepoint.Client(stub.url, "t", retry_seconds=0)
        with client, pytest.raises(safepoint.Unavailable, match="a redirect"):
            client.report_change("order:1")

        assert not elsewhere.seen


def test_a_certificate_is_verified_against_the_trusted_authorities(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    with answering(OK, tls=tls) as stub, safepoint.Client(stub.url, "t") as client:
        with pytest.raises(safepoint.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            client.report_change("order:1")
        assert not stub.seen

        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        client.report_change("order:1")
        assert len(stub.seen) == 1


def test_a_request_goes_through_the_proxy_with_its_login(monkeypatch):
    with answering(OK) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//agent:p%40ss@"))
        with safepoint.Client("http://safepoint.invalid", "t") as client:
            client.report_change("order:1")

    [seen] = proxy.seen
    assert seen.path == "http://safepoint.invalid/api/v1/changes"
    assert seen.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'agent:p@ss').decode()}"


def test_https_is_tunnelled_so_the_proxy_never_sees_the_token(monkeypatch):
    with answering((403, b"")) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        client = safepoint.Client("https://safepoint.invalid", "t", retry_seconds=0)
        with client, pytest.raises(safepoint.Unavailable, match="403"):
            client.report_change("order:1")

    [seen] = proxy.seen
    assert (seen.method, seen.path, seen.headers["Authorization"]) == (
        "CONNECT",
        "safepoint.invalid:443",
        None,
    )


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://safepoint.invalid", "http://proxy.invalid:3128"),
        ("http://safepoint.inside.invalid:8400", None),
        ("http://127.0.0.1:8400", None),
        ("http://localhost:8400", None),
        ("http://[::1]:8400", None),
    ],
)
def test_loopback_and_no_proxy_hosts_are_reached_directly(monkeypatch, url, expected):
    monkeypatch.setenv("HTTP_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.invalid")

    assert proxy_for(url) == expected


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
@pytest.mark.parametrize(
    ("listed", "direct", "proxied"),
    [
        ("10.0.0.0/8", "http://10.1.2.3:8400", "http://11.1.2.3:8400"),
        ("10.9.9.9/8", "https://10.1.2.3", "https://10.invalid"),
        ("10.0.0.0/255.0.0.0", "http://10.1.2.3", "http://[fd00::1]"),
        ("10.0.0.0/8:8400", "http://10.1.2.3:8400", "http://10.1.2.3"),
        ("10.1.*", "http://10.1.2.3", "http://10.10.2.3"),
        ("fd00::/8", "http://[fd12::1]:8400", "http://[2001:db8::1]:8400"),
        ("[fd00::]/8", "http://[fd12::1]", "http://10.1.2.3"),
        ("fd00:0::1", "http://[FD00::1]:8400", "http://[fd00::2]"),
        ("fd00::1:80", "http://[fd00::1:80]:8400", "http://[fd00::1]"),
        ("[fd00::1]:80", "http://[fd00::1]", "https://[fd00::1]"),
        ("a.invalid:443", "https://a.invalid", "https://a.invalid:8443"),
        ("*.A.invalid", "http://b.a.invalid", "http://ba.invalid"),
        (".a.invalid", "http://b.a.invalid.", "http://a.invalid.b.invalid"),
        (" a.invalid ,, 10.0.0.0/8 ", "http://10.1.2.3", "http://b.invalid"),
        ("a.invalid b.invalid", "http://b.invalid", "http://c.invalid"),
        ("10.0.0.0/99,:,[,.,a:b,10.1.2.3", "http://10.1.2.3", "http://10.1.2.4"),
        ("a.invalid, *", "http://[fd00::1]", None),
    ],
)
def test_no_proxy_takes_networks_ports_and_patterns(monkeypatch, variable, listed, direct, proxied):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "http://proxy.invalid")
    monkeypatch.setenv(variable.swapcase(), "other.invalid")
    monkeypatch.setenv(variable, listed)

    assert proxy_for(direct) is None
    assert proxied is None or proxy_for(proxied) == "http://proxy.invalid"
