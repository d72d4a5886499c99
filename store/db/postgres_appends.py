"""Sends one small append to PostgreSQL from the event loop, which spares a lone run two hops between threads."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn

from sealflow.store.db.database import Row

SMALL_BYTES = 8 * 1024
"""This fits in any socket's buffer, so sending it never waits."""
_PATIENCE_SECONDS = 5
_INSERT = b"INSERT INTO journal VALUES ($1, $2, $3, $4, $5)"
_FORMATS = [pq.Format.TEXT] * 3 + [pq.Format.BINARY] * 2


class Append:
    """Tells `then` whether the row is committed. If not, it may be all the same, and the connection is closed.

    One statement is its own transaction. It takes no lock, as it holds nothing for which another could wait.
    """

    def __init__(self, connection: PGconn, then: Callable[[bool], None]) -> None:
        self._connection, self._then = connection, then
        self._loop = asyncio.get_running_loop()
        self._is_committed = False

    def send(self, row: Row) -> None:
        *numbers, mac, lines = row
        with suppress(psycopg.Error):
            self._connection.send_query_params(_INSERT, [*(b"%d" % n for n in numbers), mac, lines], None, _FORMATS)
            if not self._connection.flush():
                self._socket = self._connection.socket
                self._loop.add_reader(self._socket, self._receive)
                self._limit = self._loop.call_later(_PATIENCE_SECONDS, self._give_up)
                return
        self._fail()

    def _receive(self) -> None:
        # libpq closes a socket that has failed, and uvloop stops watching one. So each wait is set up anew.
        self._loop.remove_reader(self._socket)
        with suppress(psycopg.Error):
            self._connection.consume_input()
            while not self._connection.is_busy():
                result = self._connection.get_result()
                if result is None and self._is_committed:
                    self._limit.cancel()
                    self._then(True)
                    return
                if result is None or result.status != pq.ExecStatus.COMMAND_OK:
                    break
                self._is_committed = True
            else:
                self._loop.add_reader(self._socket, self._receive)
                return
        self._limit.cancel()
        self._fail()

    def _give_up(self) -> None:
        self._loop.remove_reader(self._socket)
        self._fail()

    def _fail(self) -> None:
        self._connection.finish()
        self._then(False)
