"""Compiled SQL behaves as Django's own does: in transactions, at errors, and when the connection dies."""

import pytest
from django.db import DataError, IntegrityError, OperationalError, connection, connections, transaction

from core.db import sessions
from core.db.sql import writes
from core.db.sql.running import execute
from core.models import Reply
from core.payloads import Payload

pytestmark = pytest.mark.django_db(transaction=True)
on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite prepares for itself")


def keep(key):
    writes.insert(Reply(key=key, request_digest="d", body=Payload.of(1)))


def ask(sql, *parameters):
    return execute(connections["default"], sql, parameters)


def test_it_can_be_the_first_statement_of_a_transaction_that_is_rolled_back():
    def keep_twice():
        keep("a")
        keep("a")

    with pytest.raises(IntegrityError):
        transaction.atomic(keep_twice)()
    keep("b")

    assert list(Reply.objects.values_list("key", flat=True)) == ["b"]


@on_postgresql
@pytest.mark.parametrize(("kind", "value"), [("integer", 2**31), ("text", "a\0b")])
def test_a_value_that_does_not_fit_is_refused_and_never_cut(kind, value):
    with pytest.raises(DataError):
        ask(f"SELECT $1::{kind}", value)


@on_postgresql
def test_only_so_many_statements_stay_prepared(monkeypatch):
    monkeypatch.setattr(sessions, "KEPT_STATEMENTS", 3)
    connection.close()

    assert [ask(f"SELECT $1::integer + {n % 5}", n) for n in range(10)] == [[(n + n % 5,)] for n in range(10)]
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) BETWEEN 1 AND 3 FROM pg_prepared_statements")
        assert cursor.fetchall() == [(True,)]


@on_postgresql
def test_a_connection_that_has_died_is_an_outage_and_the_next_one_works():
    keep("a")
    with pytest.raises(OperationalError):
        ask("SELECT pg_terminate_backend(pg_backend_pid())")
    with pytest.raises(OperationalError):
        keep("b")

    connection.close()
    keep("b")

    assert Reply.objects.count() == 2
