"""How much PostgreSQL grows for conversation_storage's conversation, under LangGraph's PostgresSaver."""

import json
import statistics

import psycopg

from benchmarks import stage
from benchmarks.contenders import langgraph
from benchmarks.conversation_storage import CONVERSATIONS, TEXTS, TURNS
from benchmarks.report import table


def stored_bytes(url: str) -> int:
    """Every table, with its indexes and TOAST. Nothing is vacuumed."""
    with psycopg.connect(url) as database:
        [[size]] = database.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    return int(size)


def growth(text: str, deltas: bool, conversations: int, turns: int) -> list[float]:
    """For each conversation, the bytes that it added over the bytes of its messages as JSON."""
    ratios = []
    with stage.database() as url:
        langgraph.connect(url)
        for _ in range(conversations):
            messages = [
                {"role": ("user", "assistant")[n % 2], "content": TEXTS[text](n)} for n in range(turns)
            ]
            before = stored_bytes(url)
            langgraph.converse(messages, deltas)
            ratios.append((stored_bytes(url) - before) / len(json.dumps(messages)))
    return ratios


def main(quick: bool = False) -> None:
    conversations, turns = (2, 5) if quick else (CONVERSATIONS, TURNS)
    rows = []
    for channel, deltas in {"A list with a reducer": False, "`DeltaChannel`": True}.items():
        for text in TEXTS:
            first, *later = growth(text, deltas, conversations, turns)
            rows.append([channel, text, f"{first:.2f}", f"{statistics.mean(later):.2f}"])
    table(["Messages kept in", f"{turns} turns of", "First, over its final size", "Later ones"], rows)
