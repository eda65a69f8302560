"""What an orchestrator asks. None of it needs a token, or looks at the Host header."""

from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

# As a standby is, or a database that its host has frozen.
_IS_READ_ONLY = "SELECT current_setting('transaction_read_only') = 'on'"


@require_safe
def live(request: HttpRequest) -> JsonResponse:
    """A restart does not mend the database, so this does not ask it."""
    return JsonResponse({"status": "ok"})


@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    """The broker is left out: claims and effects pass the gate without it."""
    try:
        with connection.cursor() as cursor:
            cursor.execute(_IS_READ_ONLY if connection.vendor == "postgresql" else "SELECT 0")
            [unusable] = cursor.fetchone()
    except Error:
        unusable = True
    if unusable:
        # After a failover, a new connection may find the primary.
        connection.close()
        return JsonResponse({"status": "no database"}, status=503, headers={"Retry-After": "1"})
    return JsonResponse({"status": "ok"})
