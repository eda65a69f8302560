"""Signing in with a one-time link, and out."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from core import audit, identities
from runs.console.access import RETURN_COOKIE, local_path


@require_safe
def explain(request: HttpRequest) -> HttpResponse:
    return redirect("queue") if request.user.is_authenticated else render(request, "signin/help.html")


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, because chat programs fetch every link to preview it."""
    if request.method != "POST":
        if link := identities.find_sign_in_link(secret):
            return render(request, "signin/link.html", {"name": link.operator.name})
    elif operator := identities.use_sign_in_link(secret):
        auth.login(request, operator)
        for member in operator.memberships.all():
            audit.record(member, "signed_in", "signed in")
        response = redirect(local_path(request.COOKIES.get(RETURN_COOKIE, "")))
        response.delete_cookie(RETURN_COOKIE)
        return response
    return render(request, "signin/help.html", {"spent": True}, status=410)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in-help")
