"""Commits file operations with Iceberg Java's table API, set up as Spark sets it up."""

import json
import re
import uuid
from functools import cache

from py4j.protocol import Py4JJavaError

SCHEMA = {
    "type": "struct",
    "fields": [
        {"id": 1, "name": "id", "required": True, "type": "long"},
        {"id": 2, "name": "part", "required": True, "type": "long"},
    ],
}
SPEC = {
    "spec-id": 0,
    "fields": [{"source-id": 2, "name": "part", "transform": "identity"}],
}
CONTENT = {
    "Data": "DATA",
    "Positions": "POSITION_DELETES",
    "Vector": "POSITION_DELETES",
    "Equality": "EQUALITY_DELETES",
}
PATH_AND_NUMBER = re.compile(r"file_path=([^,]+),.*?data_sequence_number=(\d+)")


def outcomes(jvm, version, history, first, seconds):
    """What becomes of each of `seconds` after `first`. All were planned after `history`."""
    table = Table(java(jvm), version)
    for operation in history:
        table.commit(table.table, operation)
        table.plan_here()
    table.commit(table.table, first)
    return [table.outcome(second) for second in seconds]


@cache
def java(jvm):
    return Java(jvm)


class Java:
    """Classes and values, kept because py4j asks the JVM for each part of a name."""

    def __init__(self, jvm):
        self.api = api = jvm.org.apache.iceberg
        self.read_data = api.ManifestFiles.read
        self.read_deletes = api.ManifestFiles.readDeleteManifest
        guava = api.relocated.com.google.common
        self.show = guava.collect.Iterables.toString
        # Java sleeps 10 ms at a time while it waits for its own pool.
        self.this_thread = (
            guava.util.concurrent.MoreExecutors.newDirectExecutorService()
        )
        self.schema = api.SchemaParser.fromJson(json.dumps(SCHEMA))
        self.spec = api.PartitionSpecParser.fromJson(self.schema, json.dumps(SPEC))
        self.catalog = api.inmemory.InMemoryCatalog()
        self.catalog.initialize("oracle", {})
        self.namespace = api.catalog.TableIdentifier.parse("db.t").namespace()
        self.catalog.createNamespace(self.namespace)
        mapper = api.util.JsonUtil.mapper()
        parse = api.ContentFileParser.fromJson
        self.file = cache(lambda text: parse(mapper.readTree(text), self.spec))
        self.filter = api.expressions.ExpressionParser.fromJson


def file_json(file):
    def by_id(value):
        return {"keys": [1], "values": [value]}

    rows = file["rows"]
    fields = {
        "spec-id": 0,
        "content": CONTENT[file["content"]],
        "file-path": file["path"],
        "file-format": "PARQUET",
        "partition": {"1000": rows["part"]},
        "record-count": file["count"],
        "file-size-in-bytes": file["size"],
    }
    if file["target"]:
        fields["referenced-data-file"] = file["target"]
    if file["content"] == "Vector":
        fields["file-format"] = "PUFFIN"
        fields["content-offset"] = 4
        fields["content-size-in-bytes"] = file["size"] // 2
    if file["content"] == "Equality":
        fields["equality-ids"] = [1]
    if file["content"] in ["Data", "Equality"]:
        fields["value-counts"] = by_id(file["count"])
        fields["null-value-counts"] = by_id(0)
        fields["lower-bounds"] = by_id(rows["low"].to_bytes(8, "little").hex())
        fields["upper-bounds"] = by_id(rows["high"].to_bytes(8, "little").hex())
    return json.dumps(fields)


def filter_json(rows):
    def test(kind, column, value):
        return {"type": kind, "term": column, "value": value}

    low, high = test("gt-eq", "id", rows["low"]), test("lt-eq", "id", rows["high"])
    ids = {"type": "and", "left": low, "right": high}
    part = test("eq", "part", rows["part"])
    return json.dumps({"type": "and", "left": part, "right": ids})


class Table:
    def __init__(self, java, version):
        self.java = java
        name = java.api.catalog.TableIdentifier.of(java.namespace, uuid.uuid4().hex)
        properties = {"format-version": str(version)}
        self.table = java.catalog.createTable(name, java.schema, java.spec, properties)
        self.io, self.specs = self.table.io(), self.table.specs()
        self.start, self.live, self.listed = None, {}, {}

    def read(self, manifest):
        holds_data = manifest.content().id() == 0
        read = self.java.read_data if holds_data else self.java.read_deletes
        return read(manifest, self.io, self.specs)

    def plan_here(self):
        """Later operations start from the current snapshot, and name its files."""
        snapshot = self.table.currentSnapshot()
        self.start = snapshot.snapshotId()
        self.start_number = snapshot.sequenceNumber()
        for manifest in snapshot.allManifests(self.io):
            files = self.read(manifest).iterator()
            self.live |= {file.location(): file for file in files}

    def outcome(self, operation):
        # Never committed itself, so that the next operation finds the same table.
        view = self.table.newTransaction().table()
        try:
            self.commit(view, operation)
        except Py4JJavaError as error:
            if error.java_exception.getClass().getSimpleName() != "ValidationException":
                raise
            return None
        snapshot = view.currentSnapshot()
        manifests = snapshot.allManifests(self.io)
        summary = snapshot.summary().toString()
        return {
            "operation": snapshot.operation(),
            "totals": dict(re.findall(r"(total-[a-z-]+)=(\d+)", summary)),
            "files": dict(file for m in manifests for file in self.files(m)),
        }

    def files(self, manifest):
        path = manifest.path()
        if path not in self.listed:
            text = self.java.show(self.read(manifest))
            self.listed[path] = [(p, int(n)) for p, n in PATH_AND_NUMBER.findall(text)]
        return self.listed[path]

    def commit(self, table, operation):
        kind = operation["kind"]
        rows = self.java.filter(filter_json(operation["rows"]))
        added = [self.java.file(file_json(file)) for file in operation["added"]]
        removed = [self.live[path] for path in operation["removed"]]
        is_serializable = operation["is_serializable"]
        if kind == "Append":
            update = table.newAppend()
            each(update.appendFile, added)
        elif kind in ["DeleteFiles", "DeleteExistingFiles"]:
            update = table.newDelete()
            each(update.deleteFile, removed)
            if kind == "DeleteExistingFiles":
                update.validateFilesExist()
        elif kind == "DeleteMatching":
            update = table.newDelete().deleteFromRowFilter(rows)
        elif kind == "Rewrite":
            update = table.newRewrite().validateFromSnapshot(self.start)
            update.dataSequenceNumber(self.start_number)
            each(update.deleteFile, removed)
            each(update.addFile, added)
        elif kind in ["Overwrite", "OverwritePartitions", "Replace"]:
            if kind == "Overwrite":
                update = table.newOverwrite().overwriteByRowFilter(rows)
            elif kind == "Replace":
                update = table.newOverwrite().conflictDetectionFilter(rows)
            else:
                update = table.newReplacePartitions()
            each(update.deleteFile, removed)
            each(update.addFile, added)
            update.validateFromSnapshot(self.start).validateNoConflictingDeletes()
            if is_serializable:
                update.validateNoConflictingData()
        else:
            update = table.newRowDelta().conflictDetectionFilter(rows)
            for file, described in zip(added, operation["added"], strict=True):
                is_data = described["content"] == "Data"
                (update.addRows if is_data else update.addDeletes)(file)
            each(update.removeDeletes, removed)
            update.validateDataFilesExist(operation["deletes_from"])
            if self.start:
                update.validateFromSnapshot(self.start)
            if kind.endswith("Update"):
                update.validateDeletedFiles().validateNoConflictingDeleteFiles()
            if is_serializable:
                update.validateNoConflictingDataFiles()
        update.scanManifestsWith(self.java.this_thread).commit()


def each(action, files):
    for file in files:
        action(file)
