"""The same work on pyiceberg's SQL catalog, whose database is a local SQLite file."""

import json
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    AssertRefSnapshotId,
    SetSnapshotRefUpdate,
)
from sqlalchemy.orm import Session

COMMITS = 5


def commit_often(catalog: SqlCatalog, number: int) -> None:
    """Each commit loads the table by itself."""
    table = catalog.load_table(("db", f"t{number}"))
    for version in range(1, COMMITS + 1):
        parent = version - 1 or None
        snapshot = Snapshot.model_validate(
            {
                "snapshot-id": version,
                "parent-snapshot-id": parent,
                "sequence-number": version,
                "manifest-list": f"{table.location()}/{uuid.uuid4()}.avro",
                "summary": Summary(Operation.APPEND),
            }
        )
        head = {
            "ref-name": "main",
            "type": SnapshotRefType.BRANCH,
            "snapshot-id": version,
        }
        catalog.commit_table(
            table,
            (
                AssertRefSnapshotId.model_validate(
                    {"ref": "main", "snapshot-id": parent}
                ),
            ),
            (
                AddSnapshotUpdate(snapshot=snapshot),
                SetSnapshotRefUpdate.model_validate(head),
            ),
        )


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text())
    catalog = SqlCatalog(
        "b", uri=f"sqlite:///{work['database']}?timeout=60", **work["properties"]
    )
    catalog.create_namespace("db")
    with Session(catalog.engine) as session:
        session.add_all(
            IcebergTables(
                catalog_name="b",
                table_namespace="db",
                table_name=f"t{n}",
                metadata_location=file,
                previous_metadata_location=None,
            )
            for n, file in enumerate(work["files"])
        )
        session.commit()

    times = []
    for number in range(work["loaded"]):
        began = time.monotonic()
        catalog.load_table(("db", f"t{number}"))
        times.append(time.monotonic() - began)
    print(f"  pyiceberg, load: {statistics.median(times) * 1000:.1f} ms")

    clients, began = work["clients"], time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda number: commit_often(catalog, number), range(clients)))
    rate = clients * COMMITS / (time.monotonic() - began)
    print(f"  pyiceberg, load and commit: {rate:.0f} a second")


main()
