"""The floor: one prepared INSERT and its commit, in one round trip."""

import psycopg

from benchmarks.stage import timed

_connection: psycopg.Connection


def connect(url: str) -> None:
    global _connection
    _connection = psycopg.connect(url, autocommit=True, prepare_threshold=0)
    _connection.execute("CREATE TABLE IF NOT EXISTS steps (id bigserial PRIMARY KEY, result text)")


def steps(texts: list[str]) -> list[float]:
    return timed(lambda _, text: _connection.execute("INSERT INTO steps (result) VALUES (%s)", [text]), texts)
