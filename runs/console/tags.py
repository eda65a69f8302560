"""The tags and filters that every template has."""

from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.db.models import Model
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core.models import Membership, Pause, Role
from core.text import spoken
from runs.console import access, forms, frame, viewer, wording
from runs.console.masking import Veil, visible
from runs.engine import pauses
from runs.finding_codes import FindingCode
from runs.formats.trace_ids import trace_of
from runs.models import Run

JUST_NOW = timedelta(seconds=5)
ERROR_CHARS = 800

register = template.Library()
register.filter("spoken", spoken)
register.filter("is_refresh", access.is_refresh)
register.filter("trace", trace_of)
register.filter("wording", wording.of)
register.filter("is_guards", wording.is_guards)
register.filter("headline", wording.headline)
register.filter("result_field", forms.result_field)


@register.filter("whole")
@register.filter
def shown(text: object, veil: Veil | None = None) -> str:
    """Every text that an agent controls passes through this, uncut. The template still escapes it."""
    return (veil or Veil()).whole(str(text))


@register.filter
def brief(text: object) -> str:
    """Only for a name, or for a text that is whole on the page which this links to."""
    return visible(Veil().text(str(text), 200))


@register.filter
def ending(error: str, veil: Veil) -> str:
    """A traceback names its cause last, so its start is folded."""
    text = veil.whole(error).rstrip()
    if len(text) <= 2 * ERROR_CHARS:
        return text
    cut = text.find("\n", -ERROR_CHARS, -ERROR_CHARS // 2) + 1 or -ERROR_CHARS
    return format_html("<details><summary>How it begins</summary>{}</details>{}", text[:cut], text[cut:])


@register.filter
def host(link: str) -> str:
    return urlsplit(link).hostname or ""


@register.filter
def code_label(code: str) -> str:
    return FindingCode(code).entry.wording.label


@register.filter
def can(member: Membership, role: str) -> bool:
    return member.has(Role(role))


@register.filter
def pause_of(around: frame.Frame, run: Run) -> Pause | None:
    """From the pauses that the banners have read, so that a list costs no further query."""
    if run.paused_effect is None:
        return None
    standing = (pause for pause, _ in around.pauses)
    return next(iter(pauses.among(standing, run.agent_id, run.paused_effect)), None)


@register.filter
def item(mapping: Any, key: object) -> Any:
    return mapping.get(str(key), "")


@register.filter
def when(moment: datetime | None) -> str:
    """Relative by the server's clock, which is the only one that counts. A script makes the clock local."""
    if moment is None:
        return "never"
    moment, ahead = moment.astimezone(UTC), moment - timezone.now()
    if ahead > timedelta():
        relative = f"in {spoken(ahead)}"
    else:
        relative = "just now" if -ahead < JUST_NOW else f"{spoken(-ahead)} ago"
    return format_html(
        '<time datetime="{}" title="{}">{} <span class="clock">{}</span></time>',
        moment.isoformat(timespec="seconds"),
        f"{moment:%Y-%m-%d %H:%M:%S} UTC",
        relative,
        f"{moment:%b %d, %H:%M} UTC",
    )


@register.simple_tag(takes_context=True)
def value(context: template.Context, row: Model, field: str) -> SafeString:
    return viewer.show(viewer.stored(row, field), context["veil"])


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


@register.simple_tag
def frame_of(request: access.ConsoleRequest) -> frame.Frame:
    return frame.frame_for(request.member, request.path)
