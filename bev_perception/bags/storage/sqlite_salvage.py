"""Salvages an SQLite file that is damaged or cut short, or whose log was never merged."""

import os
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from bev_perception.bags.storage.remains import map_written_part

_TABLES_TO_KEEP = "topics", "message_definitions", "messages"
_MOST_LOST_ROWS = 10_000
"""The number of unreadable rows in a row that ends a table whose last row is lost."""
_PAGES_FIELD = struct.Struct(">16xH10xI")
"""The start of a database, with the size of a page and their number."""


def has_unmerged_log(file: Path) -> bool:
    """Tell whether SQLite left messages in a write-ahead log beside the file."""
    log = Path(f"{file.resolve()}-wal")
    return log.exists() and log.stat().st_size > 0


def lacks_last_pages(file: Path) -> bool:
    """Tell whether a file's last page never reached the disk."""
    with map_written_part(file) as written:
        if len(written) < _PAGES_FIELD.size:
            return True
        page_bytes, pages = _PAGES_FIELD.unpack_from(written)
        page_bytes = 1 << 16 if page_bytes == 1 else page_bytes  # That size does not fit its field.
        is_short = file.stat().st_size < pages * page_bytes
        return is_short or len(written) <= (pages - 1) * page_bytes


def salvage_sqlite(file: Path, target: Path) -> None:
    """Write every readable row of a bag's tables to a new database."""
    # SQLite may write to what it opens, and the recording must stay as it is.
    copy = target.with_suffix(".copy")
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file.resolve()}{suffix}", f"{copy}{suffix}")

    with closing(sqlite3.connect(copy)) as source, closing(sqlite3.connect(target)) as output:
        source.execute("PRAGMA writable_schema = ON")  # Or it refuses a file that is too short.
        page_bytes = source.execute("PRAGMA page_size").fetchone()[0]
        if lacks_last_pages(file) and not has_unmerged_log(file):  # A log holds the latest pages.
            with map_written_part(file) as written:
                whole_pages = len(written) // page_bytes
                os.truncate(copy, whole_pages * page_bytes)

        tables = source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        for table, definition in tables.fetchall():
            if table in _TABLES_TO_KEEP:
                output.execute(definition)
                for row in _readable_rows(table, source):
                    placeholders = ",".join("?" * len(row))
                    # A row in a damaged page may lack values that the table demands.
                    output.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", row)
        output.commit()
    copy.unlink()


def _readable_rows(table: str, source: sqlite3.Connection) -> Iterator[list[Any]]:
    """Yield a table's rows. Each is sought by itself, since a scan ends at the first bad page."""
    last_id = 0
    with suppress(sqlite3.DatabaseError):
        last_id = source.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? LIMIT 1"
    next_id = 0
    last_read_id = 0
    while next_id <= max(last_id, last_read_id + _MOST_LOST_ROWS):
        with suppress(sqlite3.DatabaseError):
            found = source.execute(query, [next_id]).fetchone()
            if found is None and next_id > last_id:
                return
            if found and found[0] >= next_id:
                next_id, *row = found
                last_read_id = next_id
                yield row
        next_id += 1
