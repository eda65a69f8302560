"""Reads a STATUS.md as a hand-off. Text keeps its Markdown, and unknown sections are kept. Pure."""

import re
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from core.errors import Invalid
from runs.handoffs.shape import HEADINGS, TEXT_FIELDS, VALUE_INFO
from runs.importing import json_files
from runs.importing.headings import REST, labelled
from runs.importing.text import refusal, require_size

MARKDOWN_BYTES = 2**20
# The parser silently drops what lies deeper.
_LEVELS = 40
# It also drops link definitions, unless they are left as text.
_PARSER = MarkdownIt("commonmark", {"maxNesting": _LEVELS}).disable(["reference", "inline"])
_LISTS = ("bullet_list", "ordered_list")
_FRONT_MATTER = re.compile(r"\s*---\n\s*([\w-]+:.*?)\n---[ \t]*(?:\n|$)", re.S)
_ODD_BULLET = re.compile("^( *)[•◦▪\u2013][ \t]+")
_ODD_HEADING = re.compile("^(#{1,6})\u00a0?(?=[^\\s#])")


@dataclass
class _Section:
    heading: str
    level: int
    name: str | None = None
    # What the heading says besides the field's name.
    opening: str = ""
    blocks: list[Node] = field(default_factory=list)


def _comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Other HTML stays text: a tag such as </details> would swallow a heading on the next line."""
    at = state.bMarks[start] + state.tShift[start]
    return state.src.startswith("<!--", at) and html_block(state, start, end, silent)


_PARSER.block.ruler.at("html_block", _comment, {"alt": ["paragraph", "blockquote"]})


def read(text: str) -> tuple[str, Any]:
    """The document's title, and the state."""
    require_size(len(text.encode()), MARKDOWN_BYTES, "Markdown")
    others: dict[str, str] = {}
    if front := _FRONT_MATTER.match(text):
        others["front matter"] = "\n".join(filter(str.strip, front[1].split("\n")))
        text = "\n" * front[0].count("\n") + text[front.end() :]
    sections = _sections(Node(_parsed(_mended(text))).children)
    if not any(section.name for section in sections):
        wanted = ", ".join(HEADINGS.values())
        raise Invalid("file", f"The file is not JSON, and has none of a hand-off's headings: {wanted}.")
    title, fields, rest = "", dict[str, Any](), []
    for place, section in enumerate(sections):
        value = _sole_value(section)
        if section.name == REST and value:
            rest += value
        elif section.name and section.name != REST:
            _add(fields, section.name, value[0] if value else _content(section))
        else:
            is_title = place == 1 and section.level == 1
            title = section.heading if is_title else title
            body = _text_of(section.blocks)
            if body or not (is_title or place == 0):
                _add(others, " ".join(section.heading.lower().split()).rstrip(":"), body)
    return title, _state(fields, rest, others)


def _state(fields: dict[str, Any], rest: list[Any], others: dict[str, str]) -> Any:
    if len(rest) == 1 and not fields and not isinstance(rest[0], dict):
        return rest[0]
    state = {name: fields[name] for name in HEADINGS if name in fields}
    for value in [*rest, {"sections": others} if others else {}]:
        for key, item in value.items() if isinstance(value, dict) else [("other_state", value)]:
            _add(state, key, item)
    return state


def _add(into: dict[str, Any], key: str, value: Any) -> None:
    """A heading may come twice, and neither section is lost."""
    match into.get(key), value:
        case _ if key not in into or into[key] == value:
            into[key] = value
        case str(first), str():
            into[key] = f"{first}\n{value}".strip("\n")
        case list(first), list():
            first += value
        case dict(first), dict():
            for inner, item in value.items():
                _add(first, inner, item)
        case first, _:
            into[key] = [first, value]


def _parsed(text: str) -> list[Token]:
    tokens = _PARSER.parse(text if text.endswith("\n") else f"{text}\n")
    for token in tokens:
        start, end = token.map or (0, 0)
        if token.level >= _LEVELS - 1:
            raise refusal(start + 1, "its lists or quotations are nested too deeply")
        if token.type == "fence" and end - start - token.content.count("\n") < 2:
            raise refusal(start + 1, "this code block is never closed, so the file seems to be cut short")
        if token.type == "html_block" and token.content.rfind("<!--") > token.content.rfind("-->"):
            raise refusal(start + 1, "this comment is never closed, so the file seems to be cut short")
    return tokens


def _mended(text: str) -> str:
    """Make headings and bullets of what was plainly typed as one. Every line keeps its number."""
    tokens, lines = _parsed(text), text.split("\n")
    headed = any(_heading(node)[0] for node in Node(tokens).children if node.type == "heading")
    for token in tokens:
        for number in range(*token.map) if token.map and token.type == "paragraph_open" else ():
            line = _ODD_BULLET.sub(r"\1- ", lines[number])
            if _ODD_HEADING.match(line) and labelled(line.lstrip("#"))[0]:
                line = _ODD_HEADING.sub(r"\1 ", line)
            elif not headed and re.match(r"\*\*|__|[^\W\d]", line) and labelled(line.strip())[0]:
                line = f"## {line}"
            lines[number] = line
    return "\n".join(lines)


def _sections(blocks: list[Node]) -> list[_Section]:
    sections = [_Section("preamble", 0)]
    deepest = max(
        (_level(node) for node in blocks if node.type == "heading" and _heading(node)[0]), default=6
    )
    for node in blocks:
        name, opening = _heading(node) if node.type == "heading" else (None, "")
        if name or (node.type == "heading" and _level(node) <= deepest):
            sections.append(_Section(node.children[0].content, _level(node), name, opening))
        elif node.type != "hr":
            sections[-1].blocks.append(node)
    return sections


def _heading(node: Node) -> tuple[str | None, str]:
    return labelled(node.children[0].content)


def _level(heading: Node) -> int:
    return int(heading.tag[1])


def _content(section: _Section) -> Any:
    opening = [section.opening] if section.opening else []
    if section.name in TEXT_FIELDS:
        blocks = _unquoted(section.blocks)
        sole = len(blocks) == 1 and blocks[0].type == "fence"
        return "\n".join([*opening, *([_item(blocks)] if sole else filter(None, [_text_of(section.blocks)]))])
    items: list[Any] = [*opening]
    for block in section.blocks:
        items += [_item(row.children) for row in block.children] if block.type in _LISTS else [_item([block])]
    return items


def _item(blocks: list[Node]) -> Any:
    inner = _unquoted(blocks)
    if len(inner) != 1 or inner[0].type != "fence":
        return _text_of(blocks)
    fence = inner[0]
    if fence.info != VALUE_INFO:
        return fence.content.removesuffix("\n")
    line = fence.map[0] + 1 if fence.map else 0
    if not fence.content.strip():
        raise refusal(line, "this code block should hold JSON, and is empty")
    try:
        return json_files.values_in(fence.content, lines=False)[0].payload.load()
    except Invalid:
        raise refusal(line, "this code block is not valid JSON") from None


def _sole_value(section: _Section) -> list[Any]:
    """The value that the whole section stands for, if it does."""
    inner = _unquoted(section.blocks)
    sole = len(inner) == 1 and inner[0].type == "fence" and inner[0].info == VALUE_INFO
    return [_item(inner)] if sole and not section.opening else []


def _unquoted(blocks: list[Node]) -> list[Node]:
    return blocks[0].children if len(blocks) == 1 and blocks[0].type == "blockquote" else blocks


def _text_of(blocks: list[Node]) -> str:
    """Markdown again, in one spelling: bullets, indentation and blank lines make no difference."""
    return "\n".join(map(_source, blocks))


def _source(node: Node) -> str:
    match node.type:
        case "paragraph":
            return "\n".join(line.strip() for line in node.children[0].content.split("\n"))
        case "heading":
            return f"{'#' * _level(node)} {node.children[0].content}"
        case "list_item":
            mark = f"{node.info}. " if node.info else "- "
            return mark + _text_of(node.children).replace("\n", "\n" + " " * len(mark))
        case "blockquote":
            return "> " + _text_of(node.children).replace("\n", "\n> ")
        case "fence":
            return f"{node.markup}{node.info.strip()}\n{node.content}{node.markup}"
        case "code_block" | "html_block":
            return node.content.rstrip()
        case "hr":
            return "---"
    return _text_of(node.children)
