//! Buffers as columns, checked as outside input: whatever a worker sends, the result is a valid
//! array whose values fit their SQL type, or an error.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray,
    LargeBinaryArray, ListArray, MapArray, OffsetSizeTrait, PrimitiveArray, StringViewBuilder,
    StructArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type,
    DecimalType, DurationMicrosecondType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType, UInt32Type, i256,
};
use nerite_types::{MICROS_PER_DAY, SqlType, VALID_DAYS, json};

use super::{FAILURE_BYTES_MAX, Malformed, Reply, text};

/// 839 hours.
const TIME_MICROS_LIMIT: u64 = 839 * 3_600_000_000;

impl Reply<'_> {
    pub(crate) fn column(&mut self, ty: &SqlType, rows: usize) -> Result<ArrayRef, Malformed> {
        let nulls = match self.buffer()? {
            [] => None,
            bitmap => Some(NullBuffer::new(bits(bitmap, rows)?)),
        };
        let shape = Shape { data_type: ty.to_arrow(), rows, nulls };
        match ty {
            SqlType::Boolean => {
                Ok(Arc::new(BooleanArray::new(bits(self.buffer()?, rows)?, shape.nulls)))
            }
            SqlType::TinyInt => self.numbers::<Int8Type>(shape, |_| true),
            SqlType::SmallInt => self.numbers::<Int16Type>(shape, |_| true),
            SqlType::Int => self.numbers::<Int32Type>(shape, |_| true),
            SqlType::BigInt => self.numbers::<Int64Type>(shape, |_| true),
            SqlType::Float => self.numbers::<Float32Type>(shape, |_| true),
            SqlType::Double => self.numbers::<Float64Type>(shape, |_| true),
            SqlType::LargeInt => self.numbers::<Decimal256Type>(shape, |number| {
                (i256::from_i128(-i128::MAX)..=i256::from_i128(i128::MAX)).contains(&number)
            }),
            SqlType::Decimal { precision, .. } => self.numbers::<Decimal128Type>(shape, |number| {
                Decimal128Type::is_valid_decimal_precision(number, *precision)
            }),
            SqlType::Date => {
                self.numbers::<Date32Type>(shape, |days| VALID_DAYS.contains(&days.into()))
            }
            SqlType::DateTime { precision } | SqlType::TimestampTz { precision, .. } => {
                self.numbers::<TimestampMicrosecondType>(shape, |micros| {
                    VALID_DAYS.contains(&micros.div_euclid(MICROS_PER_DAY))
                        && has_precision(micros, *precision)
                })
            }
            SqlType::Time { precision } => {
                self.numbers::<DurationMicrosecondType>(shape, |micros| {
                    micros.unsigned_abs() < TIME_MICROS_LIMIT && has_precision(micros, *precision)
                })
            }
            SqlType::Char { length } | SqlType::Varchar { length } => {
                self.text(shape, *length as usize)
            }
            SqlType::String => self.text(shape, usize::MAX),
            SqlType::Varbinary { length } => self.binary(shape, *length as usize),
            SqlType::Ipv4 => self.numbers::<UInt32Type>(shape, |_| true),
            SqlType::Ipv6 => self.ipv6(shape),
            SqlType::Json | SqlType::Variant => self.json(shape),
            other => self.container(other, shape),
        }
    }

    pub(crate) fn pickles(&mut self, rows: usize) -> Result<ArrayRef, Malformed> {
        let (offsets, _) = offsets(self.buffer()?, rows)?;
        Ok(Arc::new(LargeBinaryArray::try_new(offsets, self.buffer()?.into(), None)?))
    }

    /// Which of `rows` failed, and the message of the first.
    pub(crate) fn failed_rows(&mut self, rows: usize) -> Result<(Vec<u32>, String), Malformed> {
        let (failed, message) = (self.buffer()?, self.buffer()?);
        let failed = scalars::<u32>(failed, failed.len() / size_of::<u32>())?;
        if failed.len() > rows || failed.iter().any(|row| row.as_usize() >= rows) {
            return Err("a failed row is not in the batch".into());
        }
        let message = message.get(..FAILURE_BYTES_MAX).unwrap_or(message);
        Ok((failed.into(), String::from_utf8_lossy(message).into_owned()))
    }

    fn numbers<T: ArrowPrimitiveType>(
        &mut self,
        shape: Shape,
        fits: impl Fn(T::Native) -> bool,
    ) -> Result<ArrayRef, Malformed> {
        let values = scalars::<T::Native>(self.buffer()?, shape.rows)?;
        if !values.iter().all(|&value| fits(value)) {
            return Err("a value is outside its type's range".into());
        }
        let array = PrimitiveArray::<T>::try_new(values, shape.nulls)?;
        Ok(Arc::new(array.with_data_type(shape.data_type)))
    }

    fn text(&mut self, shape: Shape, bytes_max: usize) -> Result<ArrayRef, Malformed> {
        let (bounds, data) = (self.buffer()?, self.buffer()?);
        let data = std::str::from_utf8(data).map_err(|_| "text is not UTF-8")?;
        let ranges = if bounds.is_empty() {
            text::separated(data, shape.rows)
        } else {
            let (offsets, _) = offsets::<i32>(bounds, shape.rows)?;
            offsets.windows(2).map(|row| row[0].as_usize()..row[1].as_usize()).collect()
        };
        if ranges.len() != shape.rows {
            return Err("text has the wrong number of rows".into());
        }
        Ok(Arc::new(text::array(data, &ranges, bytes_max, shape.nulls)?))
    }

    fn binary(&mut self, shape: Shape, bytes_max: usize) -> Result<ArrayRef, Malformed> {
        let (offsets, _) = offsets::<i32>(self.buffer()?, shape.rows)?;
        if offsets.lengths().any(|length| length > bytes_max) {
            return Err("a value is longer than its type allows".into());
        }
        let values = BinaryArray::try_new(offsets, self.buffer()?.into(), shape.nulls)?;
        Ok(Arc::new(BinaryViewArray::from(&values)))
    }

    fn ipv6(&mut self, shape: Shape) -> Result<ArrayRef, Malformed> {
        let octets = self.buffer()?;
        if Some(octets.len()) != shape.rows.checked_mul(SqlType::IPV6_BYTES as usize) {
            return Err("a buffer has the wrong length".into());
        }
        Ok(Arc::new(FixedSizeBinaryArray::try_new(
            SqlType::IPV6_BYTES,
            octets.into(),
            shape.nulls,
        )?))
    }

    /// The worker sends the text as user code wrote it.
    fn json(&mut self, shape: Shape) -> Result<ArrayRef, Malformed> {
        let texts = self.text(shape, usize::MAX)?;
        let mut builder = StringViewBuilder::with_capacity(texts.len());
        let mut compact = String::new();
        for text in texts.as_string_view() {
            let Some(text) = text else {
                builder.append_null();
                continue;
            };
            json::compact(text, &mut compact).map_err(|error| Malformed(error.to_string()))?;
            builder.try_append_value(&compact)?;
        }
        Ok(Arc::new(builder.finish()))
    }

    fn container(&mut self, ty: &SqlType, shape: Shape) -> Result<ArrayRef, Malformed> {
        let Shape { data_type, rows, nulls } = shape;
        match (ty, data_type) {
            (SqlType::Array(element), DataType::List(field)) => {
                let (offsets, total) = offsets(self.buffer()?, rows)?;
                let elements = self.column(element, total)?;
                Ok(Arc::new(ListArray::try_new(field, offsets, elements, nulls)?))
            }
            (SqlType::Map { key, value }, DataType::Map(field, is_sorted)) => {
                let DataType::Struct(pair) = field.data_type() else {
                    return Err("a map has no entries".into());
                };
                let (offsets, total) = offsets(self.buffer()?, rows)?;
                let columns = vec![self.column(key, total)?, self.column(value, total)?];
                let entries = StructArray::try_new(pair.clone(), columns, None)?;
                Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, is_sorted)?))
            }
            (SqlType::Struct(members), DataType::Struct(fields)) => {
                let columns = members.iter().map(|member| self.column(&member.ty, rows));
                let columns = columns.collect::<Result<_, _>>()?;
                Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows)?))
            }
            _ => Err(Malformed(format!("no column can have type {ty}"))),
        }
    }
}

struct Shape {
    data_type: DataType,
    rows: usize,
    nulls: Option<NullBuffer>,
}

fn has_precision(micros: i64, precision: u8) -> bool {
    micros % 10_i64.pow(SqlType::FRACTION_DIGITS_MAX.saturating_sub(precision).into()) == 0
}

fn bits(bitmap: &[u8], rows: usize) -> Result<BooleanBuffer, Malformed> {
    if bitmap.len() != rows.div_ceil(8) {
        return Err("a bitmap has the wrong length".into());
    }
    Ok(BooleanBuffer::new(bitmap.into(), 0, rows))
}

fn scalars<T: ArrowNativeType>(bytes: &[u8], count: usize) -> Result<ScalarBuffer<T>, Malformed> {
    if Some(bytes.len()) != count.checked_mul(size_of::<T>()) {
        return Err("a buffer has the wrong length".into());
    }
    // The copy is aligned for every type.
    Ok(ScalarBuffer::new(Buffer::from_slice_ref(bytes), 0, count))
}

/// The offsets, and the last of them.
fn offsets<O: OffsetSizeTrait>(
    bytes: &[u8],
    rows: usize,
) -> Result<(OffsetBuffer<O>, usize), Malformed> {
    let wide = scalars::<i64>(bytes, rows + 1)?;
    let total = i32::try_from(wide[rows]).map_err(|_| "too many values")?;
    if wide[0] != 0 || !wide.is_sorted() {
        return Err("offsets are out of order".into());
    }
    let narrow = wide.iter().map(|offset| O::usize_as(offset.as_usize())).collect();
    Ok((OffsetBuffer::new(narrow), total.as_usize()))
}
