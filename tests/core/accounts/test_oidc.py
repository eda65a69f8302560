import base64
import hashlib
import json
import os
import socket
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from django.core.exceptions import ImproperlyConfigured

from core import signin_settings
from core.models import Role
from tests.core.accounts.provider import its_warnings, provider, running_provider  # noqa: F401
from tests.core.accounts.steps import PASSWORD, invitation, join, reset_link, who
from tests.runs.console.visitor import Visitor
from tests.support.api import Person

pytestmark = its_warnings
JOIN = "Join with single sign-on"


@pytest.fixture
def idp(provider, administrator):  # noqa: F811
    """A provider, at which `c-17` is carol."""
    assert who(follow(provider, Visitor().get(invitation(administrator)).press(JOIN), "c-17").visitor)
    return provider


def follow(idp, leaving, subject):
    return leaving.visitor.get(idp.vouch(leaving.soup.select_one("#provider")["href"], subject))


def begin():
    visitor = Visitor()
    return visitor, visitor.client.get("/sign-in/oidc")["Location"]


def sign_in(idp, subject="c-17", **changed):
    visitor, address = begin()
    return visitor.get(idp.vouch(address, subject, **changed))


def test_an_invited_person_signs_in_through_the_provider_with_pkce(idp):
    visitor, address = begin()

    visitor.get(idp.vouch(address, "c-17"))

    asked, digest = dict(parse_qsl(urlsplit(address).query)), hashlib.sha256()
    digest.update(idp.redeemed[-1]["code_verifier"].encode())
    assert asked["code_challenge"] == base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    assert who(visitor) == "carol default"
    assert visitor.client.session.get_expiry_age() == 14 * 86400


@pytest.mark.parametrize("verified", [True, False])
def test_a_name_or_an_email_at_the_provider_opens_no_account(idp, verified):
    claims = {"email": "carol", "email_verified": verified, "name": "carol", "preferred_username": "carol"}
    requests.put(f"{idp.url}/users/carol", json=claims, timeout=30).raise_for_status()

    refused = sign_in(idp, "carol", scope="openid email profile")

    assert (refused.status, who(refused.visitor)) == (403, "")


def test_the_same_subject_at_another_issuer_is_somebody_else(idp, settings, monkeypatch):
    settings.OIDC_ISSUER = idp.url.replace("127.0.0.1", "localhost")
    monkeypatch.setattr(idp, "url", settings.OIDC_ISSUER)

    assert "No account here" in sign_in(idp).text()


def test_an_answer_works_once_and_only_in_the_browser_that_asked(idp):
    (visitor, address), (victim, _) = begin(), begin()
    back = idp.vouch(address, "c-17")

    assert Visitor().get(back).status == victim.get(back).status == 403
    assert [visitor.get(back).status for _ in range(2)] == [200, 403]


def test_a_token_for_another_nonce_is_refused(idp):
    assert sign_in(idp, nonce="another").status == 403


def _with_subject(token):
    head, body, signature = token["id_token"].split(".")
    claims = json.loads(base64.urlsafe_b64decode(body + "==")) | {"sub": "c-17"}
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return token | {"id_token": f"{head}.{body}.{signature}"}


def _unsigned(token):
    body = _with_subject(token)["id_token"].split(".")[1]
    return token | {"id_token": f"eyJhbGciOiJub25lIn0.{body}."}


def test_a_token_that_is_edited_unsigned_or_missing_is_refused(idp):
    doctors = [
        _with_subject,
        _unsigned,
        lambda token: token | {"id_token": "nonsense"},
        lambda token: {"access_token": "a", "token_type": "Bearer", "userinfo": {"sub": "c-17"}},
        lambda token: [],
    ]
    for idp.doctor in doctors:
        refused = sign_in(idp, "mallory")
        assert (refused.status, who(refused.visitor)) == (403, "")


def test_saying_no_at_the_provider_and_a_provider_that_is_down_get_a_reason(idp, settings):
    assert sign_in(idp, None).status == 403

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        settings.OIDC_ISSUER = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        page = Visitor().get("/sign-in/oidc")
    assert (page.status, page.text(".card p")) == (
        503,
        "The identity provider gave no usable answer. Try again later.",
    )


def test_the_log_says_what_is_wrong_with_a_mistyped_issuer(idp, settings, caplog):
    settings.OIDC_ISSUER = f"{idp.url}/"
    assert "did not confirm" in Visitor().get("/sign-in/oidc").text()
    assert f"The issuer '{idp.url}' of the server metadata does not match" in caplog.text

    settings.OIDC_ISSUER = f"{idp.url}/realm"
    assert Visitor().get("/sign-in/oidc").status == 503
    assert f"{idp.url}/realm/.well-known/openid-configuration: status 404" in caplog.text


def test_a_person_connects_and_disconnects_their_own_account(idp, administrator):
    account = join(invitation(administrator, "dan")).visitor.get("/account")
    assert account.press("Connect", current="no").status == 400
    assert follow(idp, account.press("Connect", current=PASSWORD), "c-17").status == 409

    connected = follow(idp, account.press("Connect", current=PASSWORD), "d-18")
    assert who(sign_in(idp, "d-18").visitor) == "dan default"

    connected.press("Disconnect", current=PASSWORD)
    assert sign_in(idp, "d-18").status == 403
    assert "only way" in sign_in(idp).visitor.get("/account").press("Disconnect").notice


def test_an_invitation_connects_nobody_to_an_account_that_exists(idp):
    link = invitation(Person("rival", "elsewhere", Role.ADMINISTRATOR))

    assert follow(idp, Visitor().get(link).press(JOIN), "mallory").status == 409
    assert sign_in(idp, "mallory").status == 403


def test_a_reset_disconnects_the_provider_even_from_a_trip_under_way(idp, administrator):
    dan = join(invitation(administrator, "dan")).visitor
    leaving = dan.get("/account").press("Connect", current=PASSWORD)

    for name in ("carol", "dan"):
        Visitor().get(reset_link(administrator, name)).press("Sign in")

    assert sign_in(idp).status == follow(idp, leaving, "mallory").status == 403
    assert sign_in(idp, "mallory").status == 403


@pytest.mark.parametrize("issuer", ["http://id.example", "id.example", "https://", "http://[", ""])
def test_a_provider_that_could_be_overheard_or_is_half_set_up_is_refused_at_start(monkeypatch, issuer):
    monkeypatch.setenv("SAFEPOINT_OIDC_ISSUER", issuer)
    monkeypatch.setenv("SAFEPOINT_OIDC_CLIENT_ID", "safepoint")

    with pytest.raises(ImproperlyConfigured, match="SAFEPOINT_OIDC_ISSUER"):
        signin_settings._oidc()


@pytest.mark.slow
def test_a_server_loads_authlib_only_when_somebody_uses_it():
    script = "import django, sys; django.setup(); import core.urls; print('authlib' in sys.modules)"
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "core.settings"}

    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "False\n"
