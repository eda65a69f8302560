"""Makes a probe's request. Never call this inside a transaction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from django.utils import timezone
from urllib3 import HTTPHeaderDict

from core import encryption, outbound
from core.errors import Invalid, Refusal
from core.payloads import Payload, spelled
from effects.models import Probe
from effects.probes import addresses, reading
from effects.probes.words import Inconclusive
from effects.words import CheckKind, EffectState

ANSWER_BYTES = 2 * 1024 * 1024
_HEADERS = {"Accept": "application/json", "Cache-Control": "no-cache"}
# A shorter word of a header, such as "Bearer", is no secret and would blot out ordinary text.
_SECRET_CHARS = 8


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """An effect's `outcome` and result, a premise's value, or the `error` that kept it from being either."""

    status: int | None = None
    outcome: EffectState | None = None
    value: Payload | None = None
    error: str | None = None
    retry_after: timedelta | None = None

    @property
    def meaning(self) -> str:
        if self.error is not None:
            return f"The check would fail, and prove nothing. {self.error}"
        if self.outcome == EffectState.APPLIED:
            return "Found. The effect would count as applied, with this result."
        if self.outcome == EffectState.NOT_APPLIED:
            return "Absent. After settle time, the effect would be sent again."
        return "This value would be compared with the one that the agent recorded."

    @property
    def shown(self) -> str:
        text = spelled(self.value.load(), indent=2) if self.value else ""
        return text.encode("utf-8", "backslashreplace").decode()


def address(probe: Probe, kind: CheckKind, params: Mapping[str, str]) -> str:
    """The URL to ask. Raise Invalid if the probe cannot be used in this way."""
    if probe.etag and kind == CheckKind.EFFECT:
        raise Invalid("probe", f"The probe {probe.name} reads an ETag, which cannot show an effect.")
    # An empty value would turn the address of one record, or a filter, into that of the whole list.
    if missing := [name for name in probe.params if not params.get(name)]:
        raise Invalid("params", f"The probe {probe.name} needs a value for: {', '.join(missing)}.")
    return addresses.fill(probe.url, params)


def look(probe: Probe, kind: CheckKind, params: Mapping[str, str]) -> Sighting:
    try:
        response = outbound.request(
            "GET",
            address(probe, kind, params),
            _headers(probe),
            seconds=probe.timeout_seconds,
            body_bytes=0 if probe.etag else ANSWER_BYTES,
        )
    except Refusal as refusal:
        return Sighting(error=str(refusal))
    try:
        if kind == CheckKind.PREMISE:
            return Sighting(status=response.status, value=reading.premise_value(probe, params, response))
        result = reading.effect_result(probe, params, response)
    except Inconclusive as doubt:
        pause = response.retry_after(timezone.now())
        return Sighting(status=response.status, error=str(doubt), retry_after=pause)
    outcome = EffectState.APPLIED if result else EffectState.NOT_APPLIED
    return Sighting(status=response.status, outcome=outcome, value=result)


def try_out(probe: Probe, kind: CheckKind, params: Mapping[str, str]) -> Sighting:
    """A look that touches no run. A target may echo the request, so secrets are blotted out."""
    address(probe, kind, params)
    sighting = look(probe, kind, params)
    if sighting.value is None:
        return sighting
    headers = encryption.decrypt(probe.encrypted_headers).values()
    secrets = [word for value in headers for word in value.split() if len(word) >= _SECRET_CHARS]
    return replace(sighting, value=Payload.of_loaded(_blotted(sighting.value.load(), secrets)))


def _headers(probe: Probe) -> HTTPHeaderDict:
    headers = HTTPHeaderDict(_HEADERS)
    headers.update(encryption.decrypt(probe.encrypted_headers))
    return headers


def _blotted(value: object, secrets: list[str]) -> object:
    match value:
        case dict():
            return {_blotted(name, secrets): _blotted(inner, secrets) for name, inner in value.items()}
        case list():
            return [_blotted(inner, secrets) for inner in value]
        case str():
            for secret in secrets:
                value = value.replace(secret, "[secret]")
    return value
