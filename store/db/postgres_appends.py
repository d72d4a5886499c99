"""Sends one small append to PostgreSQL from the event loop, which spares a lone run two hops between threads."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn

from sealflow.store.db.database import Row

SMALL_BYTES = 8 * 1024
"""This fits in any socket's buffer, so sending it never waits."""
_INSERT = b"INSERT INTO journal VALUES ($1, $2, $3, $4, $5)"
_FORMATS = [pq.Format.TEXT] * 3 + [pq.Format.BINARY] * 2


def send_append(connection: PGconn, row: Row, then: Callable[[bool], None]) -> None:
    """Tell `then` whether the row is committed. If not, it may be all the same, and the connection may be closed.

    One statement is its own transaction. It takes no lock, as it holds nothing for which another could wait.
    """
    run, first_seq, end_seq, mac, lines = row
    with suppress(psycopg.Error):
        connection.send_query_params(
            _INSERT, [b"%d" % run, b"%d" % first_seq, b"%d" % end_seq, mac, lines], None, _FORMATS
        )
        if not connection.flush():
            socket = connection.socket
            asyncio.get_running_loop().add_reader(socket, partial(_receive, connection, socket, [], then))
            return
    connection.finish()
    then(False)


def _receive(connection: PGconn, socket: int, statuses: list[int], then: Callable[[bool], None]) -> None:
    try:
        connection.consume_input()
        while True:
            if connection.is_busy():
                return
            if (result := connection.get_result()) is None:
                break
            statuses.append(result.status)
    except psycopg.Error:
        statuses.append(pq.ExecStatus.FATAL_ERROR)
    asyncio.get_running_loop().remove_reader(socket)
    then(statuses == [pq.ExecStatus.COMMAND_OK])
