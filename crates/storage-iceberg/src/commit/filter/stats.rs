//! What statistics tell about one comparison of one column.

use iceberg::expr::PredicateOperator as Op;
use iceberg::spec::{DataFile, Datum, FieldSummary, PrimitiveLiteral as Value, PrimitiveType};

/// How many of some rows match. As in a scan, no comparison matches a null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Matches {
    None,
    Unknown,
    All,
}

impl Matches {
    fn of(none: bool, all: bool) -> Self {
        match (none, all) {
            (true, _) => Self::None,
            (_, true) => Self::All,
            _ => Self::Unknown,
        }
    }

    fn not(self) -> Self {
        Self::of(self == Self::All, self == Self::None)
    }
}

/// The same value in the widest type that its column can be promoted to.
pub(crate) fn widened(value: Value) -> Value {
    match value {
        Value::Int(int) => Value::Long(int.into()),
        Value::Float(float) => Value::Double(f64::from(float.0).into()),
        other => other,
    }
}

/// An operator, and its operands in order.
#[derive(Debug)]
pub(super) struct Test(Op, Vec<Value>);

impl Test {
    pub(super) fn new<'a>(op: Op, operands: impl IntoIterator<Item = &'a Datum>) -> Self {
        let mut operands: Vec<_> = operands.into_iter().map(value_of).collect();
        operands.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        Self(op, operands)
    }

    pub(super) fn has_negative(&self) -> bool {
        matches!(self.1.first(), Some(Value::Long(..0)))
    }

    /// Whether an operand is so far out that iceberg-rust's projections overflow on it.
    pub(super) fn has_extreme(&self, is_date: bool) -> bool {
        let limit = if is_date { 1 << 26 } else { 1 << 62 };
        let ends = [i32::MIN, i32::MAX].map(i64::from);
        let is_far = |value: &i64| value.unsigned_abs() > limit || ends.contains(value);
        let mut operands = self.1.iter();
        operands.any(|operand| matches!(operand, Value::Long(value) if is_far(value)))
    }

    /// iceberg-rust's projections take the bytes of a prefix for its characters.
    pub(super) fn has_wide_prefix(&self) -> bool {
        matches!(self.0, Op::StartsWith | Op::NotStartsWith)
            && matches!(&self.1[..], [Value::String(prefix)] if !prefix.is_ascii())
    }
}

fn value_of(datum: &Datum) -> Value {
    widened(datum.literal().clone())
}

/// What a column may hold, in a file, a partition or a manifest.
#[derive(Debug)]
pub(crate) struct Stats {
    may_have_nulls: bool,
    may_have_nans: bool,
    /// Those that are neither null nor NaN.
    may_have_values: bool,
    bounds: Option<(Value, Value)>,
}

impl Stats {
    pub(crate) fn of_column(file: &DataFile, id: i32) -> Self {
        let (nulls, nans) = (file.null_value_counts(), file.nan_value_counts());
        let (nulls, nans) = (nulls.get(&id).copied(), nans.get(&id).copied());
        let others = nulls.unwrap_or(0).saturating_add(nans.unwrap_or(0));
        let count = file.value_counts().get(&id).copied();
        let bounds = file
            .lower_bounds()
            .get(&id)
            .zip(file.upper_bounds().get(&id));
        let is_float = |bound: &Datum| matches!(value_of(bound), Value::Double(_));
        let may_be_float = bounds.is_none_or(|(lower, _)| is_float(lower));
        let is_all_null = count.is_some() && count == nulls;
        Self {
            may_have_nulls: nulls != Some(0),
            may_have_nans: nans.map_or(may_be_float && !is_all_null, |nans| nans > 0),
            may_have_values: count.is_none_or(|count| count > others),
            bounds: usable(bounds),
        }
    }

    pub(super) fn of_value(value: Option<&Value>) -> Self {
        let ordinary = value.filter(|value| !value.is_nan());
        Self {
            may_have_nulls: value.is_none(),
            may_have_nans: value.is_some_and(Value::is_nan),
            may_have_values: ordinary.is_some(),
            bounds: ordinary.map(|value| (value.clone(), value.clone())),
        }
    }

    pub(crate) fn of_summary(summary: &FieldSummary, of: &PrimitiveType) -> Self {
        let read = |bytes: &Option<_>| {
            let bytes: &iceberg::spec::ByteBuf = bytes.as_ref()?;
            Datum::try_from_bytes(bytes, of.clone()).ok()
        };
        let (lower, upper) = (read(&summary.lower_bound), read(&summary.upper_bound));
        let is_float = matches!(of, PrimitiveType::Float | PrimitiveType::Double);
        Self {
            may_have_nulls: summary.contains_null,
            may_have_nans: summary.contains_nan.unwrap_or(is_float),
            may_have_values: true,
            bounds: usable(lower.as_ref().zip(upper.as_ref())),
        }
    }

    pub(crate) fn may_hold(&self, value: Option<&Value>) -> bool {
        self.may_overlap(&Self::of_value(value))
    }

    /// Here a null equals a null, as in an equality delete.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let is_apart = match (&self.bounds, &other.bounds) {
            (Some((a, b)), Some((c, d))) => is_like(a, c) && (b < c || d < a),
            _ => false,
        };
        self.may_have_nulls && other.may_have_nulls
            || self.may_have_nans && other.may_have_nans
            || self.may_have_values && other.may_have_values && !is_apart
    }

    pub(super) fn test(&self, test: &Test) -> Matches {
        use Matches::{All, None, Unknown};
        let (of_null, of_nan, of_values) = match test.0 {
            Op::IsNull => (All, None, None),
            Op::NotNull => (None, All, All),
            Op::IsNan => (None, All, None),
            // Engines differ on these, and on how NaN compares.
            Op::NotNan => (Unknown, None, All),
            _ if test.1.iter().any(|v| matches!(v, Value::Double(_))) => {
                (None, Unknown, self.compare(test))
            }
            _ => (None, self.compare(test), self.compare(test)),
        };
        let parts = [
            self.may_have_nulls.then_some(of_null),
            self.may_have_nans.then_some(of_nan),
            self.may_have_values.then_some(of_values),
        ];
        let is_only = |matches| parts.iter().flatten().all(|part| *part == matches);
        Matches::of(is_only(None), is_only(All))
    }

    fn compare(&self, Test(op, operands): &Test) -> Matches {
        let (Some((lower, upper)), Some(value)) = (&self.bounds, operands.first()) else {
            return Matches::Unknown;
        };
        if !is_like(lower, value) || operands.last().is_some_and(Value::is_nan) {
            return Matches::Unknown;
        }
        let below = || Matches::of(lower >= value, upper < value);
        let above = || Matches::of(upper <= value, lower > value);
        let among = || {
            let first = operands.get(operands.partition_point(|operand| operand < lower));
            Matches::of(first.is_none_or(|first| first > upper), lower == upper)
        };
        let starts = || match (lower, upper, value) {
            (Value::String(lower), Value::String(upper), Value::String(start)) => {
                let has = |bound: &String| bound.starts_with(start);
                Matches::of(
                    upper < start || lower > start && !has(lower),
                    has(lower) && has(upper),
                )
            }
            _ => Matches::Unknown,
        };
        match op {
            Op::LessThan => below(),
            Op::GreaterThanOrEq => below().not(),
            Op::GreaterThan => above(),
            Op::LessThanOrEq => above().not(),
            Op::Eq | Op::In => among(),
            Op::NotEq | Op::NotIn => among().not(),
            Op::StartsWith => starts(),
            Op::NotStartsWith => starts().not(),
            _ => Matches::Unknown,
        }
    }
}

fn is_like(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

/// Old writers put NaN in bounds, and Java orders UUIDs as signed numbers.
fn usable(bounds: Option<(&Datum, &Datum)>) -> Option<(Value, Value)> {
    let (lower, upper) = bounds.map(|(lower, upper)| (value_of(lower), value_of(upper)))?;
    let is_uuid_range = matches!(lower, Value::UInt128(_)) && lower != upper;
    (lower <= upper && !upper.is_nan() && !is_uuid_range).then_some((lower, upper))
}
