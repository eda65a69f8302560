"""The route that lists effects across runs."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers as s

from core.http.api.fields import KEY_CHARS, Choice, Name, Text
from core.http.api.pages import PageQuery, past_cursor
from core.http.api.views import Listing
from effects.choices import EffectState
from runs.api.base import RunRoute
from runs.api.outputs import EffectSerializer
from runs.reports import ledger


class LedgerQuery(PageQuery):
    name = Name(required=False)
    state = Choice(EffectState.values, required=False)
    agent = Name(required=False)
    resource = Text(KEY_CHARS, required=False, help_text="The whole of it.")
    since = s.DateTimeField(required=False, help_text="Of `created_at`. UTC, unless it has a zone.")
    until = s.DateTimeField(required=False, help_text="This moment itself is left out.")
    q = Name(KEY_CHARS, required=False, help_text="Part of a key, or a whole idempotency key or effect's id.")


class LedgerEffectSerializer(EffectSerializer):
    agent = Text(source="agent_name")
    run_key = Text()
    sent_at = s.DateTimeField(allow_null=True, help_text="Of its latest attempt, if it has been sent.")


class Ledger(RunRoute, Listing):
    """Effects across runs, newest first. An agent sees those that it sent; a person sees their project's."""

    caller = "anyone"
    filters, gives, order = LedgerQuery, LedgerEffectSerializer, ledger.ORDER
    payloads = ("request", "result")

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        owner = self.token.owner
        asked = ledger.Filters(**{name: query[name] for name in query.keys() - {"cursor", "limit"}})
        unseen = past_cursor(self.request, ledger.filtered(owner, asked), self.order)
        return ledger.described(ledger.searched(unseen, owner.project_id, asked.q, query["limit"] + 1))
