//! The formats that can be read, and the options of each.

use std::sync::Arc;

use nerite_types::{Column, Error, Result, SqlType};

use crate::chunk::Layout;
use crate::csv::CsvOptions;
use crate::json::JsonOptions;
use crate::source::{Compression, SourceFile};
use crate::{Options, columnar, csv, json};

#[derive(Debug, Clone)]
pub struct Format {
    name: String,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Csv(CsvOptions),
    Json(JsonOptions),
    Parquet,
    Orc,
    Arrow(Option<Compression>),
}

/// A field that a load is to read from each row.
#[derive(Debug, Clone)]
pub struct WantedField {
    pub name: String,
    /// That of the column that it goes to. A text format gives it as text all the same.
    pub ty: SqlType,
    /// Its text in a JSON object that lacks it. `None` is NULL.
    pub if_absent: Option<String>,
}

/// How the columns of a text format are known.
pub(crate) enum Shape {
    /// From the sources themselves.
    Found,
    /// From `csv_schema`.
    Declared(Vec<Column>),
    Wanted(Vec<WantedField>),
}

impl Format {
    pub fn take(name: &str, options: &mut Options) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let kind = match name.as_str() {
            "csv" => Kind::Csv(CsvOptions::take(options, 0)?),
            "csv_with_names" => Kind::Csv(CsvOptions::take(options, 1)?),
            "csv_with_names_and_types" => Kind::Csv(CsvOptions::take(options, 2)?),
            "json" => Kind::Json(JsonOptions::take(options)?),
            "parquet" => Kind::Parquet,
            "orc" => Kind::Orc,
            "arrow" => Kind::Arrow(Compression::take(options)?),
            _ => {
                return Err(Error::unsupported(format_args!("the format \"{name}\"")).with_hint(
                    "use csv, csv_with_names, csv_with_names_and_types, json, parquet, orc or arrow",
                ));
            }
        };
        Ok(Self { name, kind })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_json(&self) -> bool {
        matches!(self.kind, Kind::Json(_))
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Csv(_) | Kind::Json(_))
    }

    pub(crate) fn is_read_from_its_end(&self) -> bool {
        matches!(self.kind, Kind::Parquet | Kind::Orc)
    }

    /// Blocks.
    pub(crate) fn layout(&self, sources: Vec<SourceFile>, shape: Shape) -> Result<Layout> {
        let sources = Vec::from_iter(sources.into_iter().map(Arc::new));
        match &self.kind {
            Kind::Csv(options) => csv::layout(sources, options, shape),
            Kind::Json(options) => json::layout(sources, options, shape),
            Kind::Parquet => columnar::layout(sources, columnar::parquet::open),
            Kind::Orc => columnar::layout(sources, columnar::orc::open),
            Kind::Arrow(packing) => {
                columnar::layout(sources, |source| columnar::ipc::open(source, *packing))
            }
        }
    }
}

impl WantedField {
    pub(crate) fn as_text(&self) -> Column {
        Column::new(&self.name, SqlType::String, true)
    }
}
