"""pyiceberg as the judge of our tables, and as the author of one.

usage: peer.py PROPERTIES_JSON read METADATA_LOCATION
       peer.py PROPERTIES_JSON write WAREHOUSE ROWS_JSON
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable


def read(properties, metadata_location):
    table = StaticTable.from_metadata(metadata_location, properties)
    rows = [list(row.values()) for row in table.scan().to_arrow().to_pylist()]
    return {
        "rows": sorted(rows, key=lambda row: row[0]),
        "snapshots": len(table.snapshots()),
        "partitions": len(
            {tuple(task.file.partition) for task in table.scan().plan_files()}
        ),
    }


def write(properties, warehouse, rows):
    catalog = SqlCatalog("peer", uri="sqlite://", warehouse=warehouse, **properties)
    catalog.create_namespace("peer")
    schema = pa.schema([("id", pa.int64(), False), ("part", pa.string())])
    table = catalog.create_table("peer.awkward", schema)
    with table.update_spec() as spec:
        spec.add_identity("part")
    records = [{"id": number, "part": part} for number, part in json.loads(rows)]
    table.append(pa.Table.from_pylist(records, schema))
    return table.metadata_location


if __name__ == "__main__":
    properties, verb, *arguments = sys.argv[1:]
    action = {"read": read, "write": write}[verb]
    print(json.dumps(action(json.loads(properties), *arguments)))
