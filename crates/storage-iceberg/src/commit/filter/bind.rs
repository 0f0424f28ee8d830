//! Binding a predicate to a schema, without the shortcuts by which iceberg-rust matches other rows.

use std::sync::Arc;

use iceberg::Result;
use iceberg::expr::{Bind, BoundPredicate, Predicate};
use iceberg::spec::{
    Datum, NestedField, NestedFieldRef, PrimitiveType, Schema, SchemaRef, StructType, Type,
};

use crate::error::invalid;

/// The result has no `NOT`.
pub(crate) fn bind(predicate: &Predicate, schema: &SchemaRef) -> Result<BoundPredicate> {
    let fields = nullable(schema.as_struct().fields(), false);
    let schema = Arc::new(Schema::builder().with_fields(fields).build()?);
    exact(&predicate.clone().rewrite_not(), &schema)?.bind(schema, true)
}

/// A required field is null wherever a struct around it is.
fn nullable(fields: &[NestedFieldRef], is_in_optional: bool) -> Vec<NestedFieldRef> {
    let relaxed = |field: &NestedFieldRef| {
        let mut field = NestedField::clone(field);
        field.required &= !is_in_optional;
        if let Type::Struct(inner) = &mut *field.field_type {
            *inner = StructType::new(nullable(inner.fields(), !field.required));
        }
        Arc::new(field)
    };
    fields.iter().map(relaxed).collect()
}

fn exact(predicate: &Predicate, schema: &SchemaRef) -> Result<Predicate> {
    use PrimitiveType::{Timestamp, TimestampNs, Timestamptz, TimestamptzNs};
    let both = |[left, right]: [&Predicate; 2], join: fn(Predicate, Predicate) -> Predicate| {
        Ok(join(exact(left, schema)?, exact(right, schema)?))
    };
    let (column, operands): (_, Vec<&Datum>) = match predicate {
        Predicate::And(sides) => return both(sides.inputs(), Predicate::and),
        Predicate::Or(sides) => return both(sides.inputs(), Predicate::or),
        Predicate::Binary(it) => (it.term(), vec![it.literal()]),
        Predicate::Set(it) => (it.term(), it.literals().iter().collect()),
        other => return Ok(other.clone()),
    };
    let bound = column.bind(schema.clone(), true)?;
    let of = bound.field().field_type.as_primitive_type();
    let is_nanos = |operand: &&Datum| matches!(operand.data_type(), TimestampNs | TimestamptzNs);
    if matches!(of, Some(Timestamp | Timestamptz)) && operands.iter().any(is_nanos) {
        let why = "holds microseconds, and is compared with nanoseconds";
        return Err(invalid(format!("the column `{column}` {why}")));
    }
    // An operand beyond the column's range matches every value, but still no null.
    Ok(match operands.len() {
        1 if predicate.bind(schema.clone(), true)? == BoundPredicate::AlwaysTrue => {
            column.clone().is_not_null()
        }
        _ => predicate.clone(),
    })
}
