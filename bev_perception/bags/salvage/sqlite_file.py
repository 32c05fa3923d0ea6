"""Salvages an SQLite file that was cut short, or whose write-ahead log was never merged."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from bev_perception.bags.salvage.remains import map_written_part

_TABLES_TO_KEEP = "schema", "topics", "message_definitions", "messages"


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
        if not Path(f"{copy}-wal").exists():  # Else the log holds the latest pages.
            with map_written_part(file) as written:
                whole_pages = len(written) // page_bytes
                os.truncate(copy, whole_pages * page_bytes)

        tables = source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        for table, definition in tables.fetchall():
            if table in _TABLES_TO_KEEP:
                output.execute(definition)
                _copy_rows_until_damage(table, source, output)
        output.execute("CREATE INDEX timestamp_idx ON messages (timestamp)")
        output.commit()
    copy.unlink()


def _copy_rows_until_damage(
    table: str, source: sqlite3.Connection, output: sqlite3.Connection
) -> None:
    with suppress(sqlite3.DatabaseError):
        for row in source.execute(f"SELECT * FROM {table}"):
            placeholders = ",".join("?" * len(row))
            output.execute(f"INSERT INTO {table} VALUES ({placeholders})", row)
