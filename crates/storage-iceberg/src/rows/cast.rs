//! Converting a column of plain values, where no value changes.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};

type Result<T> = std::result::Result<T, ArrowError>;

#[derive(PartialEq)]
enum Family {
    Integer,
    Float,
    Decimal,
    Date,
    Time,
    Timestamp { has_zone: bool },
    Text,
    Bytes,
    Other,
}

fn family(of: &DataType) -> Family {
    use DataType::*;
    match of {
        _ if of.is_integer() => Family::Integer,
        _ if of.is_floating() => Family::Float,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Family::Decimal,
        Date32 | Date64 => Family::Date,
        Time32(_) | Time64(_) => Family::Time,
        Timestamp(_, zone) => Family::Timestamp {
            has_zone: zone.is_some(),
        },
        Utf8 | LargeUtf8 | Utf8View => Family::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Family::Bytes,
        _ => Family::Other,
    }
}

/// Fails where a plain cast would give a null.
pub(super) fn checked(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, to, &options)
}

/// The same values with no dictionary or runs. A column that has no type takes `to`.
pub(super) fn decoded(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Null => Ok(new_null_array(to, array.len())),
        DataType::Dictionary(_, values) => decoded(&checked(array, values)?, to),
        DataType::RunEndEncoded(_, values) => decoded(&checked(array, values.data_type())?, to),
        _ => Ok(array.clone()),
    }
}

/// `None` if the types are unlike, or a value would change. An array that `is_stored` in a table
/// may lack the mark of a time zone, or that of text.
pub(super) fn lossless(array: &ArrayRef, to: &DataType, is_stored: bool) -> Option<ArrayRef> {
    use Family::*;
    let from = array.data_type();
    let there_and_back = || {
        let cast = checked(array, to).ok()?;
        (checked(&cast, from).ok()?.to_data() == array.to_data()).then_some(cast)
    };
    let cast = match (family(from), family(to)) {
        _ if from == to => array.clone(),
        (Text, Text) | (Integer, Integer | Decimal) => checked(array, to).ok()?,
        (Bytes, Bytes) => checked(&checked(array, &DataType::LargeBinary).ok()?, to).ok()?,
        (Bytes, Text) if is_stored => checked(array, to).ok()?,
        (Float, Float) if *to == DataType::Float64 => checked(array, to).ok()?,
        (Timestamp { .. }, Timestamp { .. }) if is_stored => checked(array, to).ok()?,
        (Integer, Float) => there_and_back()?,
        (own, wanted) if own == wanted && own != Other => there_and_back()?,
        _ => return None,
    };
    if let DataType::Decimal128(precision, _) = to {
        let decimals = cast.as_primitive::<Decimal128Type>();
        decimals.validate_decimal_precision(*precision).ok()?;
    }
    Some(cast)
}
