//! JSON sources: one object on each line, objects one after another, or an array of them.

mod documents;
mod framing;
mod infer;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;

use nerite_functions::OwnedJsonPath;
use nerite_types::{Error, Result, json};

use crate::Options;
use crate::chunk::Layout;
use crate::csv::take_delimiter;
use crate::format::{Shape, WantedField};
use crate::source::{Compression, SourceFile};

#[derive(Debug, Clone)]
pub(crate) struct JsonOptions {
    /// Else the first line tells.
    is_by_line: bool,
    /// Whether an array holds rows, rather than being one.
    strips_arrays: bool,
    line_end: String,
    root: Option<OwnedJsonPath>,
    /// One for each field, with its text. Without them, a field's name is its key.
    paths: Option<Vec<(String, OwnedJsonPath)>>,
    compression: Option<Compression>,
}

#[derive(Debug)]
struct JsonFile {
    source: Arc<SourceFile>,
    options: JsonOptions,
    fields: Arc<Fields>,
}

#[derive(Debug)]
struct Fields {
    all: Vec<WantedField>,
    /// By name as it is, and in lower case.
    positions: HashMap<String, usize>,
    /// Whether a row that has none of them is a bad one.
    needs_one: bool,
}

impl JsonOptions {
    pub fn take(options: &mut Options) -> Result<Self> {
        // Digits are always kept, and the others cannot change what is read.
        options.flag("num_as_string")?;
        options.flag("fuzzy_parse")?;
        options.take("column_separator");
        let paths = options.take("jsonpaths").filter(|text| !text.is_empty());
        let root = options.take("json_root").filter(|text| !text.is_empty());
        Ok(Self {
            is_by_line: options.flag("read_json_by_line")?.unwrap_or(false),
            strips_arrays: options.flag("strip_outer_array")?.unwrap_or(paths.is_none()),
            line_end: take_delimiter(options, "line_delimiter")?.unwrap_or_else(|| "\n".to_owned()),
            root: root.as_deref().map(parse_path).transpose()?,
            paths: paths.as_deref().map(parse_paths).transpose()?,
            compression: Compression::take(options)?,
        })
    }
}

/// Doris writes the whole value as `$.`.
fn parse_path(text: &str) -> Result<OwnedJsonPath> {
    OwnedJsonPath::parse(if text.trim() == "$." { "$" } else { text })
}

fn parse_paths(text: &str) -> Result<Vec<(String, OwnedJsonPath)>> {
    let invalid =
        || Error::invalid(format!("jsonpaths must be like [\"$.a\", \"$.b\"], not {text}"));
    let mut list = String::new();
    json::compact(text, &mut list).map_err(|_| invalid())?;
    let path = |element| {
        let text = json::unquoted(element).ok_or_else(invalid)?;
        Ok((text.to_string(), parse_path(&text)?))
    };
    json::elements(&list).ok_or_else(invalid)?.map(path).collect()
}

pub(crate) fn layout(
    sources: Vec<Arc<SourceFile>>,
    options: &JsonOptions,
    shape: Shape,
) -> Result<Layout> {
    let needs_one = matches!(shape, Shape::Wanted(_));
    let (columns, wanted) = match shape {
        Shape::Found => (infer::columns(&sources, options)?, None),
        Shape::Declared(columns) => (columns, None),
        Shape::Wanted(fields) => (fields.iter().map(WantedField::as_text).collect(), Some(fields)),
    };
    let all = wanted.unwrap_or_else(|| {
        let columns = columns.iter().cloned();
        columns
            .map(|column| WantedField { name: column.name, ty: column.ty, if_absent: None })
            .collect()
    });
    if let Some(paths) = options.paths.as_ref().filter(|paths| paths.len() > all.len()) {
        return Err(Error::invalid(format!(
            "jsonpaths has {} paths for {} fields; name each in columns",
            paths.len(),
            all.len()
        )));
    }
    let names = all.iter().enumerate();
    let names =
        names.flat_map(|(at, field)| [(field.name.to_lowercase(), at), (field.name.clone(), at)]);
    let fields = Arc::new(Fields { positions: names.collect(), all, needs_one });
    let piece = |source| {
        Arc::new(JsonFile { source, options: options.clone(), fields: Arc::clone(&fields) }) as _
    };
    Ok(Layout { columns, pieces: sources.into_iter().map(piece).collect() })
}
