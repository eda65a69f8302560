"""Puts the fast path in front of Django's test client, as it is in front of the served application."""

from django.http import HttpResponse

from runs.fastpath import requests

# Otherwise a count of queries would depend on when the test runs.
requests._GUESS_SECONDS = 10**9


def middleware(get_response):
    def respond(request):
        shown = requests.answer(request.META, lambda: request.body)
        if shown is None:
            return get_response(request)
        return HttpResponse(shown.raw, content_type="application/json", headers={"X-Express": "yes"})

    return respond
