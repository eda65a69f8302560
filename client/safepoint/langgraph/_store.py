"""A saver's requests, written once for both colours."""

import base64
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode, urlsplit

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from safepoint import _context
from safepoint._api import Json, Reply, Request, post, present, refusal
from safepoint._client import Client, default_client
from safepoint._drivers import Driver
from safepoint._errors import Unavailable, UsageError
from safepoint._halts import halt_for

# Names no checkpoint, so a graph that is sent to it starts from nothing.
NO_CHECKPOINT = "00000000-0000-0000-0000-000000000000"


class Store:
    def __init__(self, client: Client | None, serde: SerializerProtocol, io: Driver) -> None:
        self._client, self._serde, self._io = client, serde, io

    async def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        if session := _context.here().session:
            # A graph that goes on from a checkpoint skips nodes, so its waits cannot be numbered.
            session.skips_code = True
        found = (await self._ask(_get("state", _place(config))))["found"]
        if found is None:
            return None
        outline = found["outline"]
        checkpoint = self._load(found["body"])
        checkpoint["channel_values"] = {name: self._load(blob) for name, blob in found["values"].items()}
        return CheckpointTuple(
            _config(outline, outline["checkpoint"]),
            checkpoint,
            self._load(outline["metadata"]),
            _config(outline, outline["parent"]) if outline["parent"] else None,
            [(write["task"], write["channel"], self._load(write["value"])) for write in found["writes"]],
        )

    async def search(
        self,
        config: RunnableConfig | None,
        wanted: Mapping[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> AsyncGenerator[CheckpointTuple, None]:
        """Metadata is compared here, since only the serializer can read it."""
        query = present(
            thread=_setting(config, "thread_id"),
            namespace=_setting(config, "checkpoint_ns"),
            checkpoint=_setting(config, "checkpoint_id") or None,
            before=_setting(before, "checkpoint_id") or None,
        )
        request: Request | None = _get("checkpoints", query)
        while request and (limit is None or limit > 0):
            page = await self._ask(request)
            for outline in page["results"]:
                metadata = self._load(outline["metadata"]) if wanted else {}
                if any(metadata.get(name) != value for name, value in (wanted or {}).items()):
                    continue
                if saved := await self.get(_config(outline, outline["checkpoint"])):
                    yield saved
                    if limit is not None and not (limit := limit - 1):
                        return
            request = page["next"] and Request(f"/threads/checkpoints?{urlsplit(page['next']).query}")

    async def history(self, config: RunnableConfig, names: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        histories = {name: DeltaChannelHistory(writes=[]) for name in names}
        if histories:
            found = await self._ask(_get("history", _place(config) | {"channel": list(names)}))
            for name, seed in found["values"].items():
                histories[name]["seed"] = self._load(seed)
            for write in found["writes"]:
                name = write["channel"]
                histories[name]["writes"].append((write["task"], name, self._load(write["value"])))
        return histories

    async def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        place = _place(config)
        parent = place.pop("checkpoint", None)
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        metadata = get_serializable_checkpoint_metadata(config, metadata)
        deltas = metadata.get("counters_since_delta_snapshot") or ()
        body = place | present(
            checkpoint=checkpoint["id"],
            parent=None if parent == NO_CHECKPOINT else parent,
            invocation=str(metadata.get("run_id") or "") or None,
            body=self._dump({name: part for name, part in checkpoint.items() if name != "channel_values"}),
            metadata=self._dump(metadata),
            deltas=[name for name in deltas if name in versions and name not in values],
        )

        def request(*, whole: bool) -> Request:
            channels = []
            for name, value in values.items():
                # A value with no version belongs to this checkpoint alone.
                channels.append(
                    channel := {"name": name, "version": str(versions.get(name, checkpoint["id"]))}
                )
                if whole or name in new_versions or name not in versions:
                    channel["value"] = self._dump(value)
            return _post("save", body | {"channels": channels})

        reply = await self._send(request(whole=False))
        if reply.conflict == "values_needed":
            await self._ask(request(whole=True))
        elif reply.conflict:
            raise refusal(reply.body)
        return _config(place, checkpoint["id"])

    async def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> None:
        rows = [
            {"index": WRITES_IDX_MAP.get(channel, index), "channel": channel, "value": self._dump(value)}
            for index, (channel, value) in enumerate(writes)
        ]
        body = _place(config) | {"task": task_id, "task_path": task_path, "writes": rows}
        await self._ask(_post("writes", body))

    async def copy(self, source: str, target: str) -> None:
        await self._ask(_post("copy", {"thread": str(source), "to": str(target)}, once=True))

    async def prune(self, thread_ids: Sequence[str], strategy: str) -> None:
        if strategy not in ("keep_latest", "delete"):
            raise UsageError(f'strategy must be "keep_latest" or "delete", not {strategy!r}.')
        body = {"threads": _ids("thread_ids", thread_ids), "keep_latest": strategy == "keep_latest"}
        await self._ask(_post("delete", body, once=True))

    async def delete_invocations(self, run_ids: Sequence[str]) -> None:
        await self._ask(_post("delete-invocations", {"invocations": _ids("run_ids", run_ids)}, once=True))

    async def _ask(self, request: Request) -> Json:
        reply = await self._send(request)
        if reply.conflict:
            raise refusal(reply.body)
        return reply.body

    async def _send(self, request: Request) -> Reply:
        """Inside a run, what would halt any other call halts this one."""
        session = _context.here().session
        if session is None:
            return await (self._client or default_client())._api.send(self._io, request)
        session.require_live()
        try:
            reply = await (self._client._api if self._client else session.api).send(self._io, request)
        except Unavailable as unavailable:
            session.halt(unavailable)
        if reason := halt_for(reply):
            session.halt(reason)
        return reply

    def _dump(self, value: Any) -> Any:
        kind, data = self._serde.dumps_typed(value)
        return {"format": kind, "data": base64.b64encode(data).decode()}

    def _load(self, blob: Json) -> Any:
        return self._serde.loads_typed((blob["format"], base64.b64decode(blob["data"])))


def _get(route: str, query: Json) -> Request:
    try:
        return Request(f"/threads/{route}?{urlencode(query, doseq=True)}")
    except UnicodeEncodeError:
        raise UsageError("The id of a thread or a checkpoint cannot hold a lone surrogate.") from None


def _post(route: str, body: Json, *, once: bool = False) -> Request:
    session = _context.here().session
    fence = {"run_id": session.id, "epoch": session.epoch} if session else {}
    return post(f"/threads/{route}", body | fence, once=once)


def _setting(config: RunnableConfig | None, name: str) -> str | None:
    value = (config or {}).get("configurable", {}).get(name)
    if name == "thread_id" and value == "":
        raise UsageError("A thread_id cannot be empty.")
    return None if value is None else str(value)


def _place(config: RunnableConfig) -> Json:
    if (thread := _setting(config, "thread_id")) is None:
        raise UsageError('The config names no thread: pass {"configurable": {"thread_id": ...}}.')
    return present(
        thread=thread,
        namespace=_setting(config, "checkpoint_ns") or "",
        checkpoint=_setting(config, "checkpoint_id") or None,
    )


def _config(place: Json, checkpoint_id: str) -> RunnableConfig:
    where = {"thread_id": place["thread"], "checkpoint_ns": place["namespace"]}
    return {"configurable": where | {"checkpoint_id": checkpoint_id}}


def _ids(what: str, ids: Sequence[str]) -> list[str]:
    if isinstance(ids, str):
        raise UsageError(f"{what} must be a list of ids, not one string.")
    return [str(each) for each in ids]
