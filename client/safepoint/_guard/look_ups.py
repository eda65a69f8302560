"""Answers Safepoint's check of an unknown effect with the reading tool that the TOML file names."""

from safepoint._codec.decoding import decode
from safepoint._declare import mcp_options, mcp_tools
from safepoint._drivers import AWAITING
from safepoint._guard.link import Link
from safepoint._http.api import Json, post
from safepoint._privacy.seal import Seal
from safepoint._runtime.connection import Connection


async def answer(api: Connection, link: Link, tools: mcp_options.Config, check: Json) -> None:
    seal, request, _ = Seal.of_check(api.keys, check)
    found: Json = {"error": f"The guard's file names no look-up for {check['name']}."}
    if look_up := tools.get(check["name"], mcp_options.Settings()).verify:
        arguments = decode(request)
        params = {"name": look_up.tool, "arguments": mcp_options.fill(look_up.arguments, arguments)}
        found = finding(look_up, arguments, await link.result_of("tools/call", params))
    await api.send(AWAITING, post(f"/checks/{check['id']}/answer", seal.report(found, check)))


def finding(look_up: mcp_options.LookUp, arguments: Json, result: Json | None) -> Json:
    if result is None:
        return {"error": f"{look_up.tool} gave no answer."}
    text = mcp_tools.text_of(result)
    found, absent = (mcp_options.phrase(template, arguments) for template in (look_up.found, look_up.absent))
    # One phrase may be part of the other, as the old text of an edit often is of the new.
    # And an error quotes what it was asked for.
    is_found = _shows(text, found, besides=absent) and not result.get("isError")
    if is_found == _shows(text, absent, besides=found):
        return {"error": f"The answer of {look_up.tool} does not show whether it happened."}
    return {"outcome": "applied" if is_found else "not_applied"}


def _shows(text: str, phrase: str, *, besides: str) -> bool:
    return bool(phrase) and phrase in (text.replace(besides, "\0") if phrase in besides else text)
