//! Which rows of a batch a filter matches.

use std::collections::{HashMap, HashSet};

use arrow_array::RecordBatch;
use iceberg::Result;
use iceberg::expr::{BoundPredicate, Predicate, PredicateOperator as Op};
use iceberg::spec::{Datum, NestedFieldRef, PrimitiveLiteral, SchemaRef};

use super::column::Column;
use super::field_ids::FieldIds;
use super::values::Value;
use crate::commit::filter::bind;
use crate::error::invalid;

pub(super) struct RowFilter {
    columns: HashMap<i32, Column>,
    root: Node,
}

enum Node {
    Constant(bool),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Leaf(i32, Test),
}

enum Test {
    Unary(Op),
    Binary(Op, PrimitiveLiteral),
    Set(Op, HashSet<PrimitiveLiteral>),
}

impl RowFilter {
    pub(super) fn new(filter: &Predicate, schema: &SchemaRef) -> Result<Self> {
        let bound = bind(filter, schema)?;
        let mut columns = HashMap::new();
        let root = Node::new(&bound, schema, &mut columns)?;
        Ok(Self { columns, root })
    }

    pub(super) fn roots(&self) -> Vec<NestedFieldRef> {
        self.columns.values().map(Column::root).collect()
    }

    pub(super) fn matches(&self, batch: &RecordBatch, ids: &FieldIds) -> Result<Vec<bool>> {
        let mut values = HashMap::new();
        for (id, column) in &self.columns {
            values.insert(*id, column.values(batch, ids)?);
        }
        Ok(self.root.matches(&values, batch.num_rows()))
    }
}

impl Node {
    fn new(
        filter: &BoundPredicate,
        schema: &SchemaRef,
        columns: &mut HashMap<i32, Column>,
    ) -> Result<Self> {
        use BoundPredicate::*;
        let mut both = |[left, right]: [&BoundPredicate; 2]| -> Result<_> {
            let left = Self::new(left, schema, columns)?;
            Ok(Box::new([left, Self::new(right, schema, columns)?]))
        };
        let value = |datum: &Datum| datum.literal().clone();
        let (term, test) = match filter {
            AlwaysTrue => return Ok(Self::Constant(true)),
            AlwaysFalse => return Ok(Self::Constant(false)),
            And(sides) => return both(sides.inputs()).map(Self::And),
            Or(sides) => return both(sides.inputs()).map(Self::Or),
            Not(_) => return Err(invalid("the filter has a `NOT` that cannot be rewritten")),
            Unary(it) => (it.term(), Test::Unary(it.op())),
            Binary(it) => (it.term(), Test::Binary(it.op(), value(it.literal()))),
            Set(it) => (
                it.term(),
                Test::Set(it.op(), it.literals().iter().map(value).collect()),
            ),
        };
        if let Test::Binary(Op::StartsWith | Op::NotStartsWith, start) = &test
            && !matches!(start, PrimitiveLiteral::String(_))
        {
            return Err(invalid(format!(
                "`{term}` is not text, so it starts with nothing"
            )));
        }
        let id = term.field().id;
        columns.insert(id, Column::new(schema, id)?);
        Ok(Self::Leaf(id, test))
    }

    fn matches(&self, values: &HashMap<i32, Vec<Value>>, count: usize) -> Vec<bool> {
        let pairs = |[left, right]: &[Self; 2]| {
            std::iter::zip(left.matches(values, count), right.matches(values, count))
        };
        match self {
            Self::Constant(matches) => vec![*matches; count],
            Self::And(sides) => pairs(sides).map(|(left, right)| left && right).collect(),
            Self::Or(sides) => pairs(sides).map(|(left, right)| left || right).collect(),
            Self::Leaf(id, test) => values[id].iter().map(|value| test.passes(value)).collect(),
        }
    }
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        use PrimitiveLiteral::String;
        let Some(value) = value else {
            return matches!(self, Self::Unary(Op::IsNull | Op::NotNan));
        };
        match self {
            Self::Unary(Op::IsNan) => value.is_nan(),
            Self::Unary(Op::NotNan) => !value.is_nan(),
            Self::Unary(op) => *op == Op::NotNull,
            Self::Binary(Op::LessThan, operand) => value < operand,
            Self::Binary(Op::LessThanOrEq, operand) => value <= operand,
            Self::Binary(Op::GreaterThan, operand) => value > operand,
            Self::Binary(Op::GreaterThanOrEq, operand) => value >= operand,
            Self::Binary(Op::Eq, operand) => value == operand,
            Self::Binary(Op::NotEq, operand) => value != operand,
            Self::Binary(op, start) => match (value, start) {
                (String(text), String(start)) => text.starts_with(start) == (*op == Op::StartsWith),
                _ => false,
            },
            Self::Set(op, operands) => operands.contains(value) == (*op == Op::In),
        }
    }
}
