//! Single values, and how they become arrays and bytes.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    LargeBinaryArray, StringArray,
};
use arrow_schema::DataType;
use iceberg::Result;
use iceberg::arrow::arrow_primitive_to_literal;
use iceberg::spec::{Literal, PrimitiveLiteral, Type};

/// As in SQL, the two zeros of a float are equal, and NaN is equal to itself and above all else.
pub(super) type Value = Option<PrimitiveLiteral>;

/// One row's values in some columns.
pub(super) type Tuple = Box<[Value]>;

pub(super) fn of_array(array: &ArrayRef, of: &Type) -> Result<Vec<Value>> {
    let primitive = |literal| match literal {
        Some(Literal::Primitive(value)) => Some(value),
        _ => None,
    };
    let literals = arrow_primitive_to_literal(array, of)?;
    Ok(literals.into_iter().map(primitive).collect())
}

/// Calls `visit` with each of the `count` rows of `columns`.
pub(super) fn for_each_row(
    mut columns: Vec<Vec<Value>>,
    count: usize,
    mut visit: impl FnMut(usize, &[Value]),
) {
    let mut values = Vec::new();
    for row in 0..count {
        values.clear();
        values.extend(columns.iter_mut().map(|column| column[row].take()));
        visit(row, &values);
    }
}

/// The form that `Datum::try_from_bytes` reads.
pub(super) fn to_bytes(value: &PrimitiveLiteral) -> Vec<u8> {
    use PrimitiveLiteral::*;
    match value {
        Boolean(value) => vec![u8::from(*value)],
        Int(value) => value.to_le_bytes().into(),
        Long(value) => value.to_le_bytes().into(),
        Float(value) => value.to_le_bytes().into(),
        Double(value) => value.to_le_bytes().into(),
        String(value) => value.clone().into(),
        Binary(value) => value.clone(),
        Int128(value) => value.to_be_bytes().into(),
        UInt128(value) => value.to_be_bytes().into(),
        AboveMax | BelowMin => Vec::new(),
    }
}

pub(super) fn repeated(value: &PrimitiveLiteral, to: &DataType, count: usize) -> Result<ArrayRef> {
    use PrimitiveLiteral::*;
    let array: ArrayRef = match (value, to) {
        (Boolean(value), _) => Arc::new(BooleanArray::from(vec![*value; count])),
        (Int(value), _) => Arc::new(Int32Array::from_value(*value, count)),
        (Long(value), _) => Arc::new(Int64Array::from_value(*value, count)),
        (Float(value), _) => Arc::new(Float32Array::from_value(value.0, count)),
        (Double(value), _) => Arc::new(Float64Array::from_value(value.0, count)),
        (String(value), _) => Arc::new(StringArray::from_iter_values(repeat_n(value, count))),
        (Int128(value), DataType::Decimal128(..)) => {
            Arc::new(Decimal128Array::from_value(*value, count).with_data_type(to.clone()))
        }
        _ => {
            let bytes = to_bytes(value);
            Arc::new(LargeBinaryArray::from_iter_values(repeat_n(&bytes, count)))
        }
    };
    Ok(arrow_cast::cast(&array, to)?)
}
