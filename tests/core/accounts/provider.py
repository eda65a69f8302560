"""oidc-provider-mock on loopback."""

import threading
from operator import attrgetter
from urllib.parse import parse_qsl, urlencode, urlsplit

import flask
import oidc_provider_mock
import pytest
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from authlib.oidc.core import OpenIDCode
from werkzeug.serving import make_server

# About the mock's own use of Authlib.
its_warnings = pytest.mark.filterwarnings(
    "ignore::authlib.deprecate.AuthlibDeprecationWarning", "ignore:get_jwt_config:DeprecationWarning"
)


class Provider:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_nonce=True)
        self.app.after_request(self._overhear)
        self.server = make_server("127.0.0.1", 0, self.app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.redeemed, self.doctor = [], None

    def _overhear(self, response):
        if flask.request.path == "/oauth2/token":
            self.redeemed.append(flask.request.form.to_dict())
            if self.doctor:
                return flask.jsonify(self.doctor(response.get_json()))
        return response

    def vouch(self, address, subject, **changed):
        """Sign in at the provider. Return the path to which it sends the browser back."""
        parts = urlsplit(address)
        assert f"{parts.scheme}://{parts.netloc}" == self.url
        asked = parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | changed)).geturl()
        form = {"sub": subject} if subject else {"action": "deny"}
        back = urlsplit(requests.post(asked, form, allow_redirects=False, timeout=30).headers["Location"])
        return f"{back.path}?{back.query}"


def _mend_mock(monkeypatch):
    """Its last release for Python 3.11 predates Authlib 1.10. Safepoint uses none of these server classes."""

    def claims(grant, client):
        return {"iss": grant.get_jwt_config(None)["iss"]}

    def key(grant, client):
        return grant.get_jwt_config(None)["key"]

    for name in ("redirect_uri", "data"):
        monkeypatch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    monkeypatch.setattr(OpenIDCode, "get_client_claims", claims)
    monkeypatch.setattr(OpenIDCode, "resolve_client_private_key", key)


@pytest.fixture(scope="module")
def running_provider():
    provider = Provider()
    threading.Thread(target=provider.server.serve_forever, args=[0.05]).start()
    yield provider
    provider.server.shutdown()
    provider.server.server_close()


@pytest.fixture
def provider(running_provider, settings, monkeypatch):
    # The mock is built on Authlib, which would refuse to serve plain HTTP.
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    _mend_mock(monkeypatch)
    monkeypatch.setenv("no_proxy", "*")
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID = running_provider.url, "safepoint"
    settings.OIDC_CLIENT_SECRET = "shared"
    running_provider.doctor = None
    return running_provider
