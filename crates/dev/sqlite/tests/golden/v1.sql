CREATE TABLE storage_objects_v1 (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    modified_ms INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1000 AS INTEGER)),
    attributes TEXT NOT NULL,
    data BLOB NOT NULL
);
INSERT INTO storage_objects_v1 VALUES
    (7, 't/a', 1700000000000, '{"content_type":"text/plain","user":{"owner":"x"}}', X'6869');
