"""One measured process of pyiceberg's, on its SQL catalog with the metadata on the same store."""

import json
import logging
import resource
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record


def append(table: Table) -> float:
    started = time.monotonic()
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"s3://lake/data/{uuid.uuid4()}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
    )
    file.spec_id = 0
    with (
        table.transaction() as transaction,
        transaction.update_snapshot().fast_append() as update,
    ):
        update.append_data_file(file)
    return time.monotonic() - started


def main() -> None:
    logging.disable(logging.WARNING)
    work = json.loads(sys.argv[1])
    uri = f"sqlite:///{work['database']}?timeout=60"
    catalog = SqlCatalog("bench", uri=uri, **work["properties"])
    name = ("db", work["table"])
    catalog.create_namespace_if_not_exists("db")
    if not catalog.table_exists(name):
        catalog.register_table(name, work["metadata"])
    tables = [catalog.load_table(name) for _ in range(max(work["writers"], 1))]
    print("ready", flush=True)
    sys.stdin.readline()

    def slowest_of(table: Table) -> float:
        return max((append(table) for _ in range(work["appends"])), default=0.0)

    with ThreadPoolExecutor(len(tables)) as pool:
        slowest = max(pool.map(slowest_of, tables))
    if work["writers"] == 0:
        tables[0].overwrite(tables[0].scan().to_arrow())
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(json.dumps({"slowest": slowest, "peak_mib": peak_mib}), flush=True)


main()
