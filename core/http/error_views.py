"""Django's last resort, for errors from pages and middleware. The API's views answer for themselves."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

from core.db import outages
from core.http.api import problems
from core.http.limits.refusals import Limited

_OUTAGE = "The database is unavailable, or its disk is full. Try again in a moment."


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if isinstance(error, Limited):
        return _shown(request, problems.of_limit(error), str(error))
    if outages.noticed(error):
        return _shown(request, problems.unavailable(), _OUTAGE)
    if request.path.startswith("/api/"):
        # A client takes any other kind of answer for a proxy's, and tries again.
        return problems.problem(500, "server_error", "Safepoint failed. The server's log has the cause.")
    return defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    # Django takes any failure to save a session for a sign-out in another tab.
    if outages.noticed(exception):
        return _shown(request, problems.unavailable(), _OUTAGE)
    return defaults.bad_request(request, exception)


def _shown(request: HttpRequest, response: HttpResponse, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return response
    response["Cache-Control"] = "no-store"
    if request.headers.get("HX-Request"):
        # The page that asked stays as it is, with whatever was typed into it.
        response.content, response["Content-Type"] = message, "text/plain; charset=utf-8"
    else:
        # Without the request, whose session and user would need the database.
        response.content = render_to_string(
            "503.html", {"message": message, "sent": request.method == "POST"}
        )
        response["Content-Type"] = "text/html; charset=utf-8"
    return response
