//! Whether a filter matches none, some or all rows of a file, by its partition and statistics.

mod bind;
mod stats;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use bind::bind;
use iceberg::Result;
use iceberg::expr::{BoundPredicate, Predicate};
use iceberg::spec::{PartitionSpec, PrimitiveType, Schema, SchemaRef, Transform};
use parking_lot::Mutex;
use stats::Test;
pub(crate) use stats::{Matches, Stats, widened};

use super::TableFile;

/// A predicate that is bound to a table's columns.
#[derive(Debug)]
pub(crate) struct Filter {
    bound: BoundPredicate,
    schema: SchemaRef,
    by_spec: Mutex<HashMap<i32, Arc<Node>>>,
}

#[derive(Debug)]
enum Node {
    Constant(Matches),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Leaf(Leaf),
}

#[derive(Debug)]
struct Leaf {
    column: i32,
    test: Test,
    /// Tests of partition fields, by position, that every matching row passes.
    necessary: Vec<(usize, Test)>,
    /// Those that only matching rows pass.
    sufficient: Vec<(usize, Test)>,
}

impl Filter {
    pub(crate) fn new(predicate: &Predicate, schema: &SchemaRef) -> Result<Self> {
        Ok(Self {
            bound: bind(predicate, schema)?,
            schema: schema.clone(),
            by_spec: Mutex::default(),
        })
    }

    /// For a delete file: of the rows that it may delete.
    pub(crate) fn of_file(&self, file: &TableFile) -> Matches {
        let data = file.data_file();
        // A delete file's other columns say nothing of the rows that it deletes.
        let keys = data.equality_ids().unwrap_or_default();
        let has = |column| file.is_data() || file.is_equality_deletes() && keys.contains(&column);
        let tells = |id| has(id) && !differ_in_unit(&file.schema, &self.schema, id);
        self.with_columns(file, |id| tells(id).then(|| Stats::of_column(data, id)))
    }

    /// Of all rows in the partition of `file`.
    pub(crate) fn of_partition(&self, file: &TableFile) -> Matches {
        self.with_columns(file, |_| None)
    }

    /// Of all rows in the partitions that a manifest's summaries describe.
    pub(crate) fn of_summaries(&self, spec: &PartitionSpec, fields: &[Stats]) -> Matches {
        self.node(spec).matches(fields, &|_| None)
    }

    fn with_columns(&self, file: &TableFile, column: impl Fn(i32) -> Option<Stats>) -> Matches {
        let values = file.partition().1;
        let fields: Vec<_> = values.iter().map(|v| Stats::of_value(v.as_ref())).collect();
        self.node(&file.spec).matches(&fields, &column)
    }

    fn node(&self, spec: &PartitionSpec) -> Arc<Node> {
        let make = || Arc::new(Node::new(&self.bound, spec));
        let mut by_spec = self.by_spec.lock();
        by_spec.entry(spec.spec_id()).or_insert_with(make).clone()
    }
}

impl Node {
    fn new(predicate: &BoundPredicate, spec: &PartitionSpec) -> Self {
        use BoundPredicate::*;
        let both = |sides: [&BoundPredicate; 2]| Box::new(sides.map(|side| Self::new(side, spec)));
        let (column, test) = match predicate {
            AlwaysTrue => return Self::Constant(Matches::All),
            AlwaysFalse => return Self::Constant(Matches::None),
            Not(_) => return Self::Constant(Matches::Unknown),
            And(sides) => return Self::And(both(sides.inputs())),
            Or(sides) => return Self::Or(both(sides.inputs())),
            Unary(it) => (it.term(), Test::new(it.op(), [])),
            Binary(it) => (it.term(), Test::new(it.op(), [it.literal()])),
            Set(it) => (it.term(), Test::new(it.op(), it.literals())),
        };
        let is_date = *column.field().field_type == PrimitiveType::Date.into();
        let column = column.field().id;
        let (mut necessary, mut sufficient) = (Vec::new(), Vec::new());
        for (position, field) in spec.fields().iter().enumerate() {
            let transform = field.transform;
            let projects = match transform {
                Transform::Identity | Transform::Bucket(_) => true,
                // iceberg-rust puts the last second of a day before 1970 in the next day.
                Transform::Day if !is_date && test.has_negative() => false,
                Transform::Truncate(_) if test.has_wide_prefix() => false,
                _ => !test.has_extreme(is_date),
            };
            if field.source_id == column && projects {
                let at = |projected| Some((position, test_of(projected)?));
                necessary.extend(at(transform.project(&field.name, predicate)));
                sufficient.extend(at(transform.strict_project(&field.name, predicate)));
            }
        }
        Self::Leaf(Leaf {
            column,
            test,
            necessary,
            sufficient,
        })
    }

    fn matches(&self, fields: &[Stats], column: &dyn Fn(i32) -> Option<Stats>) -> Matches {
        let of = |node: &Self| node.matches(fields, column);
        let leaf = match self {
            Self::Constant(matches) => return *matches,
            Self::And(sides) => return of(&sides[0]).min(of(&sides[1])),
            Self::Or(sides) => return of(&sides[0]).max(of(&sides[1])),
            Self::Leaf(leaf) => leaf,
        };
        let any = |tests: &[(usize, Test)], matches| {
            let mut tests = tests.iter();
            tests.any(|(at, test)| fields.get(*at).is_some_and(|f| f.test(test) == matches))
        };
        if any(&leaf.necessary, Matches::None) {
            Matches::None
        } else if any(&leaf.sufficient, Matches::All) {
            Matches::All
        } else {
            column(leaf.column).map_or(Matches::Unknown, |stats| stats.test(&leaf.test))
        }
    }
}

/// Whether a column has days in one schema, and was promoted to a timestamp in the other.
pub(super) fn differ_in_unit(a: &Schema, b: &Schema, column: i32) -> bool {
    let is_date = |schema: &Schema| {
        let field = schema.field_by_id(column)?;
        Some(field.field_type.as_primitive_type() == Some(&PrimitiveType::Date))
    };
    is_date(a).zip(is_date(b)).is_some_and(|(a, b)| a != b)
}

/// A projection that fails tells nothing, as one that does not exist.
fn test_of(projected: Result<Option<Predicate>>) -> Option<Test> {
    match projected.ok()?? {
        Predicate::Unary(it) => Some(Test::new(it.op(), [])),
        Predicate::Binary(it) => Some(Test::new(it.op(), [it.literal()])),
        Predicate::Set(it) => Some(Test::new(it.op(), it.literals())),
        _ => None,
    }
}
