//! Turns the sorted rows of one segment into Parquet, and into the layout that the catalog keeps.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Field, Int8Type, Schema, SchemaRef};
use nerite_catalog::{BloomFilter, Bound, Definition, Key, RowGroup, SegmentLayout, TableColumn};
use nerite_types::{Error, ErrorKind, Result};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, ConvertedType, Encoding, Type, ZstdLevel};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use roaring::RoaringBitmap;
use tokio_util::sync::CancellationToken;

use super::statistics::Measurer;
use crate::BATCH_ROWS;
use crate::reader::chunk_range;

/// The unit of pruning, of caching, and of sharing a scan among partitions.
pub(crate) const ROW_GROUP_ROWS_MAX: usize = 8 * BATCH_ROWS;

/// Small, so that a column of mostly distinct values soon gives up on its dictionary.
const DICTIONARY_BYTES_MAX: usize = 128 << 10;
/// Amounts often take a few values, with trailing zeros that differences would have to keep.
const DECIMAL_DICTIONARY_BYTES_MAX: usize = 2 << 10;
const BLOOM_FALSE_POSITIVE_RATE: f64 = 0.01;

pub(crate) struct Encoder {
    schema: SchemaRef,
    columns: Vec<TableColumn>,
    definition: Arc<Definition>,
}

impl Encoder {
    pub(crate) fn new(definition: &Arc<Definition>) -> Self {
        Self::of(definition, definition.columns.clone())
    }

    /// The rows of a partial update lack values until they have been merged.
    pub(crate) fn for_staging(definition: &Arc<Definition>, is_partial: bool) -> Self {
        let loosen = |column: &TableColumn| TableColumn {
            nullable: column.nullable || is_partial,
            ..column.clone()
        };
        Self::of(definition, definition.columns.iter().map(loosen).collect())
    }

    /// For rows that several versions wrote.
    pub(crate) fn with_versions(definition: &Arc<Definition>) -> Self {
        let columns = definition.columns.iter().cloned().chain([TableColumn::version()]);
        Self::of(definition, columns.collect())
    }

    pub(crate) fn columns(&self) -> &[TableColumn] {
        &self.columns
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Columns past the encoder's own are left out.
    pub(crate) fn encode(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        cancelled: &CancellationToken,
    ) -> Result<(SegmentLayout, Vec<u8>)> {
        let mut parquet = Vec::new();
        let mut writer =
            ArrowWriter::try_new(&mut parquet, self.schema(), Some(self.properties()?))
                .map_err(Error::internal)?;
        let mut measurers = self.columns.iter().map(Measurer::new).collect::<Result<Vec<_>>>()?;
        let (mut keys, mut markers, mut row_count) = (Vec::new(), RoaringBitmap::new(), 0);
        for batch in batches {
            check(cancelled)?;
            let columns = batch?.columns()[..self.columns.len()].to_vec();
            let batch = RecordBatch::try_new(self.schema(), columns)?;
            writer.write(&batch).map_err(Error::internal)?;
            for (measurer, array) in measurers.iter_mut().zip(batch.columns()) {
                measurer.add(array)?;
            }
            self.note_keys(&batch, row_count, &mut keys);
            markers.extend(marker_rows(&self.definition, &batch).map(|row| row_count as u32 + row));
            row_count += batch.num_rows();
        }
        let metadata = writer.close().map_err(Error::internal)?;
        let mut layout = self.layout(&metadata, &parquet);
        for (row_group, (first, last)) in layout.row_groups.iter_mut().zip(keys) {
            row_group.keys = first.zip(last);
        }
        layout.columns = measurers.into_iter().map(Measurer::finish).collect::<Result<_>>()?;
        layout.markers = markers.into();
        Ok((layout, parquet))
    }

    fn of(definition: &Arc<Definition>, columns: Vec<TableColumn>) -> Self {
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        Self { schema, columns, definition: Arc::clone(definition) }
    }

    /// Keeps the first and the last key of each row group. `position` is that of the batch.
    fn note_keys(
        &self,
        batch: &RecordBatch,
        position: usize,
        keys: &mut Vec<(Option<Key>, Option<Key>)>,
    ) {
        let columns = &batch.columns()[..self.definition.key_column_count];
        let short_key = |row| {
            key_at(columns, row)
                .filter(|key| !key.is_empty() && key.iter().flatten().all(Bound::is_short))
        };
        let mut row = 0;
        while row < batch.num_rows() {
            let in_row_group = (position + row) % ROW_GROUP_ROWS_MAX;
            if in_row_group == 0 {
                keys.push((short_key(row), None));
            }
            row = batch.num_rows().min(row + ROW_GROUP_ROWS_MAX - in_row_group);
            if let Some((_, last)) = keys.last_mut() {
                *last = short_key(row - 1);
            }
        }
    }

    fn properties(&self) -> Result<WriterProperties> {
        let compression = match self.definition.properties.get("compression") {
            Some(name) if name.eq_ignore_ascii_case("zstd") => {
                Compression::ZSTD(ZstdLevel::default())
            }
            _ => Compression::LZ4_RAW,
        };
        let mut builder = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS_MAX))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES_MAX)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let leaves = ArrowSchemaConverter::new().convert(&self.schema).map_err(Error::internal)?;
        let with_bloom_filter = self.definition.bloom_filter_positions();
        for (index, leaf) in leaves.columns().iter().enumerate() {
            // Differences pack integers, dates and decimals tightly, without hashing every value.
            if matches!(leaf.physical_type(), Type::INT32 | Type::INT64) {
                let is_decimal = leaf.converted_type() == ConvertedType::DECIMAL;
                builder = builder
                    .set_column_dictionary_enabled(leaf.path().clone(), is_decimal)
                    .set_column_dictionary_page_size_limit(
                        leaf.path().clone(),
                        DECIMAL_DICTIONARY_BYTES_MAX,
                    )
                    .set_column_encoding(leaf.path().clone(), Encoding::DELTA_BINARY_PACKED);
            }
            // With their lengths apart, texts that overflow the dictionary compress better.
            if leaf.physical_type() == Type::BYTE_ARRAY {
                builder = builder
                    .set_column_encoding(leaf.path().clone(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
            }
            let root = leaves.get_column_root_idx(index);
            if with_bloom_filter.contains(&root) && !self.columns[root].ty.is_nested() {
                builder = builder
                    .set_column_bloom_filter_ndv(leaf.path().clone(), ROW_GROUP_ROWS_MAX as u64)
                    .set_column_bloom_filter_fpp(leaf.path().clone(), BLOOM_FALSE_POSITIVE_RATE);
            }
        }
        Ok(builder.build())
    }

    /// The checksums of the chunks, the bloom filters and the footer: all that a reader uses.
    fn layout(&self, metadata: &ParquetMetaData, parquet: &[u8]) -> SegmentLayout {
        let checksum =
            |bytes: Range<u64>| crc32fast::hash(&parquet[bytes.start as usize..bytes.end as usize]);
        let leaves = metadata.file_metadata().schema_descr();
        let bloom_filter = |(leaf, chunk)| {
            let (column, bytes) =
                (self.columns[leaves.get_column_root_idx(leaf)].id, bloom(chunk)?);
            Some(BloomFilter { column, checksum: checksum(bytes.clone()), bytes })
        };
        let row_groups = metadata.row_groups().iter().map(|of| RowGroup {
            row_count: of.num_rows().cast_unsigned(),
            checksums: of.columns().iter().map(chunk_range).map(checksum).collect(),
            keys: None,
            bloom_filters: of.columns().iter().enumerate().filter_map(bloom_filter).collect(),
        });
        let chunks = metadata.row_groups().iter().flat_map(RowGroupMetaData::columns);
        let ends = chunks.map(|chunk| bloom(chunk).unwrap_or_else(|| chunk_range(chunk)).end);
        let (footer_offset, size_bytes) = (ends.max().unwrap_or(0), parquet.len() as u64);
        SegmentLayout {
            size_bytes,
            footer_offset,
            footer_checksum: checksum(footer_offset..size_bytes),
            row_groups: row_groups.collect(),
            ..SegmentLayout::default()
        }
    }
}

/// `None` if one of its values has no bound.
pub(crate) fn key_at(columns: &[ArrayRef], row: usize) -> Option<Key> {
    let value = |array: &ArrayRef| match array.is_null(row) {
        true => Some(None),
        false => Bound::of(array, row).map(Some),
    };
    columns.iter().map(value).collect()
}

/// The rows whose delete sign is set.
pub(crate) fn marker_rows<'a>(
    definition: &Definition,
    batch: &'a RecordBatch,
) -> impl Iterator<Item = u32> + use<'a> {
    let signs = definition.delete_sign_position().map(|position| batch.column(position));
    let signs = signs.and_then(|signs| signs.as_primitive_opt::<Int8Type>());
    let rows = (0..).zip(signs.into_iter().flatten());
    rows.filter_map(|(row, sign)| (sign? != 0).then_some(row))
}

pub(crate) fn check(cancelled: &CancellationToken) -> Result<()> {
    match cancelled.is_cancelled() {
        true => Err(Error::new(ErrorKind::Cancelled, "the write was cancelled")),
        false => Ok(()),
    }
}

fn bloom(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
    Some(start..start + u64::try_from(chunk.bloom_filter_length()?).ok()?)
}

fn field(column: &TableColumn) -> Field {
    let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), column.id.0.to_string());
    column.to_column().to_arrow().with_metadata(HashMap::from([id]))
}
