//! Packs the key columns of each row into a few 64-bit words, so that keys of any types are hashed
//! and compared by one short loop. A text is packed as its number in a dictionary.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType, FieldRef};
use datafusion::error::Result;
use nerite_types::Error;

use super::dictionary::Dictionary;

const WORD_BITS: usize = 64;

pub(super) struct Packing {
    columns: Vec<PackedColumn>,
    /// The words of one row.
    pub(super) stride: usize,
}

struct PackedColumn {
    ty: DataType,
    bytes: usize,
    /// The first bit of the value, which is zero for a NULL.
    value_at: usize,
    null_at: Option<usize>,
    dictionary: Option<Dictionary>,
}

/// `None` for a type that cannot be packed.
pub(crate) fn packed_bytes(ty: &DataType) -> Option<usize> {
    match ty {
        DataType::Utf8View => Some(size_of::<u32>()),
        _ => ty.primitive_width().filter(|bytes| *bytes <= size_of::<u128>()),
    }
}

impl Packing {
    pub(super) fn new(keys: &[FieldRef]) -> Result<Self> {
        let column = |key: &FieldRef| {
            let ty = key.data_type().clone();
            let bytes = packed_bytes(&ty).ok_or_else(|| Error::internal("a key is too wide"))?;
            let dictionary = (ty == DataType::Utf8View).then(Dictionary::new);
            let null_at = key.is_nullable().then_some(0);
            Ok(PackedColumn { ty, bytes, value_at: 0, null_at, dictionary })
        };
        let mut columns = keys.iter().map(column).collect::<Result<Vec<_>>>()?;
        // Widest first, so that no value lies across two words.
        let mut by_width: Vec<_> = columns.iter_mut().collect();
        by_width.sort_by_key(|column| std::cmp::Reverse(column.bytes));
        let mut bits = 0;
        for column in &mut by_width {
            column.value_at = bits;
            bits += column.bytes * 8;
        }
        if keys.len() == 1 {
            bits = bits.next_multiple_of(WORD_BITS);
        }
        for null_at in columns.iter_mut().filter_map(|column| column.null_at.as_mut()) {
            *null_at = bits;
            bits += 1;
        }
        Ok(Self { columns, stride: bits.div_ceil(WORD_BITS) })
    }

    /// Whether a key is one number, in its first word, with any flag for NULL in its second.
    pub(super) fn is_one_number(&self) -> bool {
        matches!(&self.columns[..], [only] if only.bytes <= size_of::<u64>())
    }

    pub(super) fn has_text(&self) -> bool {
        self.columns.iter().any(|column| column.dictionary.is_some())
    }

    pub(super) fn pack(&mut self, keys: &[ArrayRef], words: &mut Vec<u64>) -> Result<()> {
        let stride = self.stride;
        words.clear();
        words.resize(keys.first().map_or(0, Array::len) * stride, 0);
        for (column, key) in self.columns.iter_mut().zip(keys) {
            let nulls = key.nulls().filter(|nulls| nulls.null_count() > 0);
            if *key.data_type() != column.ty || (nulls.is_some() && column.null_at.is_none()) {
                return Err(Error::internal("a group's key is not of its planned type").into());
            }
            let mut rows = Rows { words, stride, at: column.value_at, nulls };
            match (&mut column.dictionary, column.bytes) {
                _ if key.null_count() == key.len() => {}
                (Some(texts), _) => rows.put(&texts.numbers(key.as_string_view()), u64::from),
                (None, 1) => rows.put(&values::<u8>(key), u64::from),
                (None, 2) => rows.put(&values::<u16>(key), u64::from),
                (None, 4) => rows.put(&values::<u32>(key), u64::from),
                (None, 8) => rows.put(&values::<u64>(key), u64::from),
                (None, _) => {
                    rows.put(&values::<i128>(key), |value| value as u64);
                    rows.at += WORD_BITS;
                    rows.put(&values::<i128>(key), |value| (value >> WORD_BITS) as u64);
                }
            }
            if let Some((nulls, at)) = nulls.zip(column.null_at) {
                let flag = |row| words[row * stride + at / WORD_BITS] |= 1 << (at % WORD_BITS);
                (!nulls.inner()).set_indices().for_each(flag);
            }
        }
        Ok(())
    }

    pub(super) fn unpack(&self, words: &[u64]) -> Result<Vec<ArrayRef>> {
        let rows = || words.chunks_exact(self.stride);
        let bits_from = |at: usize| rows().map(move |row| row[at / WORD_BITS] >> (at % WORD_BITS));
        let unpack = |column: &PackedColumn| {
            let valid = column.null_at.map(|at| {
                NullBuffer::new(BooleanBuffer::from_iter(bits_from(at).map(|bits| bits & 1 == 0)))
            });
            let nulls = valid.filter(|nulls| nulls.null_count() > 0);
            let bits = bits_from(column.value_at);
            if let Some(dictionary) = &column.dictionary {
                let numbers = UInt32Array::new(bits.map(|bits| bits as u32).collect(), nulls);
                return Ok(take(&dictionary.texts(), &numbers, None)?);
            }
            let buffer = match column.bytes {
                1 => Buffer::from_iter(bits.map(|bits| bits as u8)),
                2 => Buffer::from_iter(bits.map(|bits| bits as u16)),
                4 => Buffer::from_iter(bits.map(|bits| bits as u32)),
                8 => Buffer::from_iter(bits),
                _ => Buffer::from_iter(
                    (bits.zip(bits_from(column.value_at + WORD_BITS)))
                        .map(|(low, high)| i128::from(low) | i128::from(high) << WORD_BITS),
                ),
            };
            let array = ArrayData::builder(column.ty.clone()).len(rows().len());
            Ok(make_array(array.add_buffer(buffer).nulls(nulls).build()?))
        };
        self.columns.iter().map(unpack).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.columns.iter().flat_map(|column| &column.dictionary).map(Dictionary::bytes).sum()
    }
}

/// The bits of an array whose values are as wide as `T`.
pub(super) fn values<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Compiles `$body` once for each width, with `$bits` the values or the views of a packable key.
macro_rules! with_bits {
    ($key:expr, $bits:ident => $body:expr) => {
        with_bits!($key, $bits => $body, 1 => u8, 2 => u16, 4 => u32, 8 => u64, _ => u128)
    };
    ($key:expr, $bits:ident => $body:expr, $($bytes:pat => $word:ty),*) => {
        match $key.data_type().primitive_width().unwrap_or_default() {
            $($bytes => {
                let $bits = values::<$word>($key);
                $body
            })*
        }
    };
}
pub(super) use with_bits;

/// One column's place in the words of a batch.
struct Rows<'a> {
    words: &'a mut [u64],
    stride: usize,
    at: usize,
    nulls: Option<&'a NullBuffer>,
}

impl Rows<'_> {
    fn put<T: Copy>(&mut self, values: &[T], bits: impl Fn(T) -> u64) {
        let (word, shift) = (self.at / WORD_BITS, self.at % WORD_BITS);
        let rows = self.words.chunks_exact_mut(self.stride).zip(values);
        match self.nulls {
            None => rows.for_each(|(row, value)| row[word] |= bits(*value) << shift),
            Some(nulls) => rows.zip(nulls).for_each(|((row, value), is_valid)| {
                row[word] |= (bits(*value) * u64::from(is_valid)) << shift;
            }),
        }
    }
}
