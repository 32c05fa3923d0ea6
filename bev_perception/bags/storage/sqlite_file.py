"""Reads the SQLite file of a ROS 2 bag."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

import numpy as np

from bev_perception.bags.storage.contents import Channel, Definition, Message, StorageFile
from bev_perception.bags.storage.sqlite_salvage import (
    has_unmerged_log,
    lacks_last_pages,
    salvage_sqlite,
)

_ROW = np.dtype([("id", np.int64), ("topic_id", np.int64), ("time", np.int64)])


class SqliteFile(StorageFile):
    """An unpacked SQLite file. If its rows cannot be listed, a salvaged copy goes beside it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if not has_unmerged_log(path):
            # A damaged row may hold nulls or text in place of numbers.
            with suppress(sqlite3.DatabaseError, TypeError, ValueError):
                self._read_index()
                return
        self.is_cut_short = has_unmerged_log(path) or lacks_last_pages(path)
        self.is_damaged = not self.is_cut_short
        self.path = path.with_stem(f"{path.stem}-salvaged")
        salvage_sqlite(path, self.path)
        self._read_index()

    def messages(
        self, channel_ids: Collection[int], on_damage: Callable[[], None]
    ) -> Iterator[Message]:
        is_wanted = np.isin(self._rows["topic_id"], list(channel_ids))
        with self._connect() as database:
            for row in self._rows[is_wanted]:
                row_id, topic_id, time = row.item()
                data = _read_data(database, row_id)
                if data is None:
                    on_damage()
                else:
                    yield Message(time, topic_id, data)

    def _connect(self) -> AbstractContextManager[sqlite3.Connection]:
        uri = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
        # One thread may go on with the reading that another began.
        return closing(sqlite3.connect(uri, uri=True, check_same_thread=False))

    def _read_index(self) -> None:
        with self._connect() as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            definitions = _read_definitions(database)
            topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
            for topic_id, topic, kind, serialisation in topics:
                definition = definitions.get(kind, Definition(kind))
                self.channels[topic_id] = Channel(topic_id, topic, serialisation, definition)
            # They are sorted here, so that damage to the database's own index costs nothing.
            listed = database.execute("SELECT id, topic_id, timestamp FROM messages")
            rows = np.fromiter(listed, _ROW)
        self._rows = rows[np.argsort(rows["time"], kind="stable")]
        self.counts = Counter(rows["topic_id"].tolist())
        if len(rows):
            self.first_ns = int(rows["time"].min())
            self.last_ns = int(rows["time"].max())


def _read_definitions(database: sqlite3.Connection) -> dict[str, Definition]:
    query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
    try:
        return {row[0]: Definition(*row) for row in database.execute(query)}
    except sqlite3.OperationalError:  # Humble's bags have no such table.
        return {}


def _read_data(database: sqlite3.Connection, row_id: int) -> bytes | None:
    """Return a message's bytes, or None if one of its pages is damaged."""
    try:
        found = database.execute("SELECT data FROM messages WHERE id = ?", [row_id]).fetchone()
    except sqlite3.DatabaseError:
        return None
    return found[0] if found else None
