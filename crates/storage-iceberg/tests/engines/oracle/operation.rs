//! File operations, described so that both Java and we can commit them. No file exists.

use std::collections::HashMap;

use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, FormatVersion, Literal, Struct,
};
use iceberg::table::Table;
use serde::Serialize;
use storage_iceberg::{Change, Command, TableFile};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Kind {
    Append,
    Overwrite,
    OverwritePartitions,
    Replace,
    /// With a position delete file for one data file, or in format 3 a deletion vector.
    PositionDelete,
    PositionUpdate,
    /// With a position delete file that says only which partition it is for.
    PartitionWideDelete,
    EqualityDelete,
    EqualityUpdate,
    DeleteFiles,
    DeleteExistingFiles,
    DeleteMatching,
    Rewrite,
}

use Kind::*;

impl Kind {
    pub(super) const ALL: &[Self] = &[
        Append,
        Overwrite,
        OverwritePartitions,
        Replace,
        PositionDelete,
        PositionUpdate,
        PartitionWideDelete,
        EqualityDelete,
        EqualityUpdate,
        DeleteFiles,
        DeleteExistingFiles,
        DeleteMatching,
        Rewrite,
    ];

    pub(super) fn fits(self, version: FormatVersion) -> bool {
        self != PartitionWideDelete || version == FormatVersion::V2
    }

    /// Java has no isolation level for the others.
    pub(super) fn has_isolation(self) -> bool {
        !matches!(
            self,
            Append | DeleteFiles | DeleteExistingFiles | DeleteMatching | Rewrite
        )
    }
}

/// The rows of one data file of the table: a range of ids, in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) struct Rows {
    part: i64,
    low: i64,
    high: i64,
}

pub(super) const PLAIN: Rows = Rows::new(1, 0);
pub(super) const NEIGHBOUR: Rows = Rows::new(1, 10);
pub(super) const FAR: Rows = Rows::new(2, 20);
/// Its file has position deletes from the start.
pub(super) const WITH_DELETES: Rows = Rows::new(3, 30);

impl Rows {
    const fn new(part: i64, low: i64) -> Self {
        let high = low + 9;
        Self { part, low, high }
    }

    fn path(self, author: &str, content: Content) -> String {
        format!("mem://absent/{author}-{content:?}-{}", self.low)
    }

    fn filter(self) -> Predicate {
        let (id, part) = (|| Reference::new("id"), Reference::new("part"));
        part.equal_to(Datum::long(self.part))
            .and(id().greater_than_or_equal_to(Datum::long(self.low)))
            .and(id().less_than_or_equal_to(Datum::long(self.high)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
enum Content {
    Data,
    Positions,
    Vector,
    Equality,
}

#[derive(Debug, Serialize)]
struct File {
    path: String,
    content: Content,
    rows: Rows,
    count: u64,
    size: u64,
    target: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Operation {
    kind: Kind,
    rows: Rows,
    is_serializable: bool,
    added: Vec<File>,
    removed: Vec<String>,
    /// The data files that its position deletes are for. Spark tells Java, beside the files.
    deletes_from: Vec<String>,
}

const START: &str = "start";

/// The commits that make the table on which each pair is planned.
pub(super) fn history(version: FormatVersion) -> [Operation; 2] {
    let start = |kind, rows| Operation::new(START, version, kind, rows, true);
    let mut append = start(Append, PLAIN);
    for rows in [NEIGHBOUR, FAR, WITH_DELETES] {
        append.added.extend(start(Append, rows).added);
    }
    [append, start(PositionDelete, WITH_DELETES)]
}

impl Operation {
    /// An operation that reads `rows`, and whose new files are named after `author`.
    pub(super) fn new(
        author: &str,
        version: FormatVersion,
        kind: Kind,
        rows: Rows,
        is_serializable: bool,
    ) -> Self {
        use Content::*;
        let positions = match version {
            FormatVersion::V3 => Vector,
            _ => Positions,
        };
        let old = rows.path(START, Data);
        let file = |content, count| File {
            path: rows.path(author, content),
            content,
            rows,
            count,
            size: 100 * count,
            target: (content == positions && kind != PartitionWideDelete).then(|| old.clone()),
        };
        let added = match kind {
            Append => vec![file(Data, 10)],
            Overwrite | OverwritePartitions | Replace | Rewrite => vec![file(Data, 7)],
            PositionDelete | PartitionWideDelete => vec![file(positions, 3)],
            PositionUpdate => vec![file(Data, 1), file(positions, 4)],
            EqualityDelete => vec![file(Equality, 2)],
            EqualityUpdate => vec![file(Data, 2), file(Equality, 2)],
            DeleteFiles | DeleteExistingFiles | DeleteMatching => vec![],
        };
        let removes_data = matches!(kind, Replace | DeleteFiles | DeleteExistingFiles | Rewrite);
        let mut removed = Vec::from_iter(removes_data.then(|| old.clone()));
        let supersedes_deletes = matches!(kind, PositionDelete | PositionUpdate)
            || (kind, positions) == (Rewrite, Vector);
        if supersedes_deletes && rows == WITH_DELETES && author != START {
            removed.push(rows.path(START, positions));
        }
        let has_positions = added.iter().any(|file| file.content == positions);
        Self {
            kind,
            rows,
            is_serializable,
            added,
            removed,
            deletes_from: Vec::from_iter(has_positions.then_some(old)),
        }
    }

    /// `live` are the files of `table`.
    pub(super) fn change(&self, table: &Table, live: &[TableFile]) -> Change {
        let new = self.added.iter().map(|file| file.in_table(table));
        let find = |path: &String| live.iter().find(|file| file.path() == path).unwrap();
        let old = self.removed.iter().map(find).cloned();
        let filter = self.rows.filter();
        match self.kind {
            Append => Change::append(new),
            Overwrite => Change::overwrite(filter, new),
            OverwritePartitions => Change::overwrite_partitions(new),
            Replace => Change::replace(old, new).scanned(filter),
            PositionDelete | PartitionWideDelete | EqualityDelete => {
                Change::row_delta(new).removing(old).scanned(filter)
            }
            PositionUpdate | EqualityUpdate => Change::row_delta(new)
                .removing(old)
                .scanned(filter)
                .command(Command::Update),
            DeleteFiles => Change::delete_files(old),
            DeleteExistingFiles => Change::delete_files(old).must_exist(),
            DeleteMatching => Change::delete_matching(filter),
            Rewrite => Change::rewrite(old, new),
        }
    }
}

impl File {
    fn in_table(&self, table: &Table) -> TableFile {
        let mut file = DataFileBuilder::default();
        file.content(DataContentType::PositionDeletes)
            .file_path(self.path.clone())
            .file_format(DataFileFormat::Parquet)
            .partition(Struct::from_iter([Some(Literal::long(self.rows.part))]))
            .record_count(self.count)
            .file_size_in_bytes(self.size)
            .referenced_data_file(self.target.clone());
        match self.content {
            Content::Data => file.content(DataContentType::Data),
            Content::Positions => &mut file,
            Content::Vector => file
                .file_format(DataFileFormat::Puffin)
                .content_offset(Some(4))
                .content_size_in_bytes(Some(self.size as i64 / 2)),
            Content::Equality => file
                .content(DataContentType::EqualityDeletes)
                .equality_ids(Some(vec![1])),
        };
        if matches!(self.content, Content::Data | Content::Equality) {
            file.value_counts(HashMap::from([(1, self.count)]))
                .null_value_counts(HashMap::from([(1, 0)]))
                .lower_bounds(HashMap::from([(1, Datum::long(self.rows.low))]))
                .upper_bounds(HashMap::from([(1, Datum::long(self.rows.high))]));
        }
        TableFile::new(table, file.build().unwrap()).unwrap()
    }
}
