"""Moves a SQLite table into fresh pages, a batch at a time, while others write to it.

`secure_delete` zeroes a deleted row and a freed page, and that is not enough. When SQLite rebalances a b-tree, it may
lay a page out anew (`rebuildPage` in its source), and it does not clear the gap that this leaves in the page. A row
that moved has a stale copy there, which no later DELETE or UPDATE reaches. It is sure to go only if its page is freed.

So the table's rows are copied, in rowid order, to a table with the same definition and indexes. Triggers repeat each
change to a row that has been copied. The two tables then swap their b-trees, and the old rows are deleted, which frees
and zeroes every old page. The new pages have only ever held rows that existed after the copy began.
"""

import json
import sqlite3
from collections.abc import Callable

from sealflow.flows.errors import SealflowError

COPY = "scrub_copy"
_TRIGGERS = ("insert", "update", "delete")
_BATCH_BYTES = 512 * 1024
_BATCH_ENTRIES = 1000
"""A row counts once for its table and once for each index, as each entry may be on a page of its own."""
# This is one row, because for each row that it fetches a thread must win the GIL back, with the write lock held.
_SCHEMA = f"""SELECT (SELECT json_group_array(name) FROM pragma_table_info(:table)),
json_group_array(json_array(name, tbl_name, type, rootpage, sql))
FROM sqlite_master WHERE tbl_name IN (:table, '{COPY}')"""


class Rewrite:
    """One table and its copy, as they are in the connection's open transaction."""

    def __init__(self, connection: sqlite3.Connection, table: str) -> None:
        self._execute, self._table = connection.execute, table
        [(columns, schema)] = self._execute(_SCHEMA, {"table": table}).fetchall()
        self._columns = [f'"{column}"' for column in json.loads(columns)]
        self._roots: dict[str, int] = {}
        self._stored: dict[str, str | None] = {}
        self._own: dict[str, str | None] = {}
        for name, owner, kind, root, sql in json.loads(schema):
            self._roots[name] = root
            if name.startswith(COPY):
                self._stored[name] = sql
            if owner == table and kind != "trigger":
                self._own[name] = sql

    @property
    def exists(self) -> bool:
        return bool(self._columns)

    @property
    def is_intact(self) -> bool:
        """Whether the copy still has the table's definition and indexes, and its triggers."""
        return self.exists and self._stored == self._definitions()

    def begin(self) -> None:
        for sql in self._definitions().values():
            self._execute(sql)

    def copy_batch(self) -> bool:
        """Copy the next rows, and return whether they were the last."""
        uncopied = f"rowid > coalesce((SELECT max(rowid) FROM {COPY}), -9223372036854775808)"
        end, is_last = self._next_batch(uncopied)
        self._execute(self._insert(f"{uncopied} AND rowid <= ?"), (end,))
        return is_last

    def delete_batch(self) -> bool:
        """Delete the table's first rows, and return whether they were the last."""
        end, is_last = self._next_batch("true")
        self._execute(f'DELETE FROM "{self._table}" WHERE rowid <= ?', (end,))
        return is_last

    def swap(self) -> None:
        """Give the table the b-trees of its complete copy, and the copy the old ones.

        SQLite cannot rename an index. So the root pages change places, in the way that its documentation of ALTER
        TABLE gives for editing the schema, and every name and definition stays as the migrations made it.
        """
        drop_triggers(self._execute)
        roots = {}
        for name in self._own:
            twin = self._twin_of(name)
            roots[name], roots[twin] = self._roots[twin], self._roots[name]
        [(version,)] = self._execute("PRAGMA schema_version").fetchall()
        self._execute("PRAGMA writable_schema=ON")
        sql = "UPDATE sqlite_master SET rootpage = new.value FROM json_each(?) new WHERE new.key = sqlite_master.name"
        if self._execute(sql, (json.dumps(roots),)).rowcount != len(roots):
            raise SealflowError(f"SQLite did not swap the table '{self._table}' with its copy")
        self._execute(f"PRAGMA schema_version={version + 1}")
        self._execute("PRAGMA writable_schema=RESET")

    def _next_batch(self, among: str) -> tuple[int | None, bool]:
        """Return the batch's last rowid, and whether that is the table's last."""
        size = " + ".join(f"coalesce(length({column}), 0)" for column in self._columns)
        limit = _BATCH_ENTRIES // len(self._own)
        rows = f'SELECT rowid AS id, {size} AS size FROM "{self._table}" WHERE {among} ORDER BY rowid LIMIT {limit}'
        [(end, last)] = self._execute(
            f'SELECT max(id), (SELECT max(rowid) FROM "{self._table}") '
            f"FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS earlier FROM ({rows})) WHERE earlier < ?",
            (_BATCH_BYTES,),
        ).fetchall()
        return end, end in (None, last)

    def _insert(self, where: str) -> str:
        columns = ", ".join(["rowid", *self._columns])
        return f'INSERT INTO {COPY} ({columns}) SELECT {columns} FROM "{self._table}" WHERE {where}'

    def _twin_of(self, name: str) -> str:
        if name == self._table:
            return COPY
        # The index of a key has no SQL. SQLite names it after its table, and numbers it in the order of the definition.
        return f"{COPY}_{name}" if self._own[name] else f"sqlite_autoindex_{COPY}_{name.rpartition('_')[2]}"

    def _definitions(self) -> dict[str, str]:
        """Return the SQL of the copy, its indexes and the triggers, by name."""
        definitions = {COPY: ""}
        for name, sql in self._own.items():
            if sql:
                twin, (heading, _, body) = self._twin_of(name), sql.partition("(")
                index = "UNIQUE INDEX" if heading.startswith("CREATE UNIQUE") else "INDEX"
                subject = f"TABLE {COPY}" if twin == COPY else f"{index} {twin} ON {COPY}"
                definitions[twin] = f"CREATE {subject} ({body}"
        # The copy always holds exactly the rows up to its own highest rowid, so its progress needs no other record.
        add = self._insert(f"rowid = new.rowid AND new.rowid <= (SELECT max(rowid) FROM {COPY})")
        remove = f"DELETE FROM {COPY} WHERE rowid = old.rowid"
        for change, action in zip(_TRIGGERS, (add, f"{remove}; {add}", remove), strict=True):
            name = f"{COPY}_{change}"
            definitions[name] = f'CREATE TRIGGER {name} AFTER {change} ON "{self._table}" BEGIN {action}; END'
        return definitions


def drop_triggers(execute: Callable[[str], object]) -> None:
    """Stop keeping the copy current. A copy that was not complete is then thrown away, and begun again."""
    for change in _TRIGGERS:
        execute(f"DROP TRIGGER IF EXISTS {COPY}_{change}")
