//! The values that a client binds to a prepared statement, one row for each run.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_flight::FlightData;
use nerite_engine::Literal;
use nerite_types::{Error, ErrorKind, Result};

use crate::listener::MESSAGE_BYTES_MAX;

const DATETIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S%.f";
const INSTANT_FORMAT: &str = "%Y-%m-%d %H:%M:%S%.f%:z";

/// A compressed buffer starts with the length that it unpacks to. Arrow takes that much memory
/// unchecked, and a failure to get it ends the process. Other damage is left to its decoder.
pub(crate) fn check_unpacked_size(message: &FlightData) -> Result<()> {
    let Ok(header) = arrow::ipc::root_as_message(&message.data_header) else { return Ok(()) };
    let dictionary = || header.header_as_dictionary_batch()?.data();
    let Some(batch) = header.header_as_record_batch().or_else(dictionary) else { return Ok(()) };
    let body: &[u8] = &message.data_body;
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten();
    let claims = buffers.filter(|buffer| buffer.length() != 0).filter_map(|buffer| {
        let claim = body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk()?;
        usize::try_from(i64::from_le_bytes(*claim)).ok()
    });
    if claims.fold(0, usize::saturating_add) <= MESSAGE_BYTES_MAX {
        return Ok(());
    }
    let text = format!("a batch of parameters unpacks to over {} MiB", MESSAGE_BYTES_MAX >> 20);
    Err(Error::new(ErrorKind::Limit, text).with_hint("send smaller batches"))
}

pub(crate) fn rows_of(batch: &RecordBatch) -> Result<Vec<Vec<Literal>>> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for array in batch.columns() {
        rows.iter_mut().zip(literals(array)?).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

fn literals(array: &dyn Array) -> Result<Vec<Literal>> {
    let of_text = |array: &dyn Array, build: fn(String) -> Literal| {
        let options = (FormatOptions::new().with_timestamp_format(Some(DATETIME_FORMAT)))
            .with_timestamp_tz_format(Some(INSTANT_FORMAT));
        let formatter = ArrayFormatter::try_new(array, &options)?;
        let value = |row| match array.is_null(row) {
            true => Ok(Literal::Null),
            false => Ok(build(formatter.value(row).try_to_string()?)),
        };
        (0..array.len()).map(value).collect()
    };
    match array.data_type() {
        DataType::Null => Ok(vec![Literal::Null; array.len()]),
        DataType::Dictionary(_, values) => literals(&cast(array, values)?),
        DataType::Boolean => Ok(each(array.as_boolean(), Literal::Boolean)),
        ty if ty.is_floating() => {
            let doubles = cast(array, &DataType::Float64)?;
            Ok(each(doubles.as_primitive::<Float64Type>(), Literal::of_double))
        }
        ty if ty.is_numeric() => of_text(array, |digits| Literal::of_decimal(digits.as_bytes())),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            of_text(array, Literal::String)
        }
        DataType::Time32(_) | DataType::Time64(_) => of_text(array, Literal::String),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let bytes = cast(array, &DataType::LargeBinary)?;
            Ok(each(bytes.as_binary::<i64>(), |bytes| Literal::of_bytes(bytes.to_vec())))
        }
        DataType::Date32 | DataType::Date64 => {
            of_text(&cast(array, &DataType::Date32)?, Literal::Date)
        }
        DataType::Timestamp(_, zone) => {
            let micros = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            // As text, an instant keeps its offset until it meets a type.
            of_text(&micros, if zone.is_some() { Literal::String } else { Literal::DateTime })
        }
        other => Err(Error::unsupported(format_args!("a parameter of Arrow type {other}"))
            .with_hint("pass it as text, and CAST it")),
    }
}

fn each<T>(
    values: impl IntoIterator<Item = Option<T>>,
    build: impl Fn(T) -> Literal,
) -> Vec<Literal> {
    values.into_iter().map(|value| value.map_or(Literal::Null, &build)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use arrow::ipc::CompressionType;
    use arrow::ipc::writer::IpcWriteOptions;
    use arrow_flight::encode::FlightDataEncoderBuilder;
    use futures::{TryStreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_compressed_batch_may_not_claim_more_than_a_message_holds() {
        let values: ArrayRef = Arc::new(Int64Array::from(vec![0_i64; 1000]));
        let batch = RecordBatch::try_from_iter([("a", values)]).unwrap();
        let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD));
        let encoder = FlightDataEncoderBuilder::new().with_options(options.unwrap());
        let messages = encoder.build(stream::iter([Ok(batch)])).try_collect::<Vec<_>>().await;
        let mut message = messages.unwrap().pop().unwrap();
        check_unpacked_size(&message).unwrap();
        message.data_body = vec![0x7f_u8; message.data_body.len()].into();
        assert_eq!(check_unpacked_size(&message).unwrap_err().kind(), ErrorKind::Limit);
    }
}
