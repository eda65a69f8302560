"""Requests about a run from outside it: finding it, and creating it under a parent."""

from urllib.parse import urlencode
from uuid import UUID

from safepoint._declare import options
from safepoint._drivers import Driver
from safepoint._errors import ApiError
from safepoint._http.api import Api, Json, Reply, Request, post
from safepoint._runtime import context


async def find(api: Api, io: Driver, key_or_id: str) -> Json:
    # The server takes an empty key for no filter, and would offer some other run.
    options.key_text("A run's key or id", key_or_id)
    runs = await api.every_row(io, f"/runs?{_query(key_or_id)}")
    if len(runs) > 1:
        ids = ", ".join(f"{run['id']} (of {run['agent']})" for run in runs)
        raise ApiError(f"Several runs have the key {key_or_id!r}. Give an id: {ids}.", code="ambiguous")
    if runs:
        return runs[0]
    if run_id := as_id(key_or_id):
        return (await api.send(io, Request(f"/runs/{run_id}"))).body
    raise ApiError(f"There is no run with the key {key_or_id!r}.", status=404, code="not_found")


def as_id(text: str) -> str | None:
    try:
        return str(UUID(text))
    except ValueError:
        return None


async def create(api: Api, io: Driver, path: str, body: Json, retry_seconds: float | None = None) -> Reply:
    """Post a request that may create a run. The run that the caller is in is its parent by default."""
    outer = context.here().session
    if outer and "parent_id" not in body and outer.api.transport.url == api.transport.url:
        try:
            request = post(path, body | {"parent_id": outer.id}, once=True)
            return await api.send(io, request, retry_seconds=retry_seconds)
        except ApiError as error:
            # The outer run may be another project's. Any other fault is refused again below.
            if error.status != 400:
                raise
    return await api.send(io, post(path, body, once=True), retry_seconds=retry_seconds)


def _query(key: str) -> str:
    return urlencode({"key": key}, errors="replace")
