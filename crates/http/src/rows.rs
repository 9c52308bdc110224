//! Reads a result into memory, as far as a bound.

use nerite_engine::Rows;
use nerite_types::text::ColumnText;
use nerite_types::{Result, SqlType};
use serde_json::Value;

/// What may still be read.
pub(crate) struct Room {
    pub rows: usize,
    pub bytes: usize,
}

/// Adds to `all` while there is `room`, and tells whether that was the whole result.
pub(crate) async fn read_rows(
    rows: &mut Rows,
    (all, room): (&mut Vec<Vec<Value>>, &mut Room),
    value_of: fn(String, &SqlType) -> Value,
) -> Result<bool> {
    while let Some(batch) = rows.next_batch().await? {
        let columns = batch.columns().iter().zip(&rows.columns);
        let texts =
            columns.map(|(array, column)| Ok((ColumnText::new(array, &column.ty)?, &column.ty)));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let mut bytes = 0;
            let values = Vec::from_iter(texts.iter().map(|(text, ty)| {
                let text = text.get(row);
                bytes += size_of::<Value>() + text.as_ref().map_or(0, String::len);
                text.map_or(Value::Null, |text| value_of(text, ty))
            }));
            if room.rows == 0 || room.bytes < bytes {
                return Ok(false);
            }
            *room = Room { rows: room.rows - 1, bytes: room.bytes - bytes };
            all.push(values);
        }
    }
    Ok(true)
}
