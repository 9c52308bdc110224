//! From JSON documents to rows, and from a row to the text of each of its fields.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use nerite_types::{Error, ErrorKind, Result, SqlType, json};

use super::documents::Documents;
use super::{JsonFile, JsonOptions};
use crate::blocks::Block;
use crate::chunk::{Chunk, Chunks, Parsed, Piece, Request};
use crate::convert::TextRows;
use crate::source::SourceFile;

/// A row of two bytes may fill any number of columns, so a chunk is bounded by its cells too.
const CHUNK_CELLS: usize = 1 << 20;
/// For a chunk whose one document holds many rows.
const CELLS_MAX: usize = 32 << 20;

impl JsonOptions {
    /// `compact` is space to work in.
    pub(super) fn rows_of<'a>(
        &self,
        document: &[u8],
        compact: &'a mut String,
    ) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
        let text =
            std::str::from_utf8(document).map_err(|_| Error::invalid("the text is not UTF-8"))?;
        json::compact(text, compact).map_err(|cause| Error::invalid(cause.to_string()))?;
        let mut value = compact.as_str();
        if let Some(root) = &self.root {
            let found = root.find(value).into_iter().next();
            value = found.ok_or_else(|| Error::invalid("nothing is at its json_root"))?;
        }
        let elements = json::elements(value).filter(|_| self.strips_arrays);
        let whole = elements.is_none().then_some(value);
        Ok(elements.into_iter().flatten().chain(whole))
    }

    /// Gives `found` each key and value of `row`, or what each path finds in it, by its number.
    pub(super) fn visit<'a>(
        &self,
        row: &'a str,
        mut found: impl FnMut(Key, Cow<'a, str>),
    ) -> Result<()> {
        if let Some(paths) = &self.paths {
            for (number, (_, path)) in paths.iter().enumerate() {
                match path.find(row).as_slice() {
                    [] => {}
                    [only] if !path.has_wildcard() => found(Key::Path(number), (*only).into()),
                    all => found(Key::Path(number), format!("[{}]", all.join(",")).into()),
                }
            }
            return Ok(());
        }
        let entries = json::entries(row).ok_or_else(|| match row.starts_with('[') {
            true => Error::invalid("the row is an array; set strip_outer_array, or jsonpaths"),
            false => Error::invalid("the row is not a JSON object"),
        })?;
        for [key, value] in entries {
            found(Key::Name(&json::unquoted(key).unwrap_or_default()), value.into());
        }
        Ok(())
    }
}

pub(super) enum Key<'a> {
    Name(&'a str),
    Path(usize),
}

impl Piece for JsonFile {
    fn source(&self) -> &SourceFile {
        &self.source
    }

    fn read(self: Arc<Self>, request: Arc<Request>) -> Result<Chunks> {
        let mut documents = Documents::open(&self.source, &self.options)?;
        let count_max = CHUNK_CELLS.div_ceil(self.fields.all.len().max(1));
        Ok(Box::new(std::iter::from_fn(move || {
            let (file, request) = (Arc::clone(&self), Arc::clone(&request));
            let chunk =
                |(block, found)| Box::new(move || file.parse(&block, found, &request)) as Chunk;
            documents.next(count_max).map(|next| next.map(chunk)).transpose()
        })))
    }
}

impl JsonFile {
    fn parse(
        &self,
        block: &Block,
        documents: Vec<Range<usize>>,
        request: &Request,
    ) -> Result<Parsed> {
        let (mut rows, mut compact) =
            (TextRows::new(block, request, documents.len()), String::new());
        for range in documents {
            let found = match self.options.rows_of(&block.bytes[range.clone()], &mut compact) {
                Ok(found) => found,
                Err(error) => {
                    rows.rejected.push((range, error));
                    continue;
                }
            };
            for row in found {
                if (rows.rows.len() + rows.rejected.len()) * self.fields.all.len() > CELLS_MAX {
                    let (source, line) = (&self.source, block.line_at(range.start));
                    let message = format!(
                        "cannot read {source} at line {line}: one document holds more than \
                         {CELLS_MAX} values; put each row on a line of its own"
                    );
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                match self.values_of(row) {
                    Ok(values) => {
                        for (texts, (at, _)) in rows.columns.iter_mut().zip(&request.columns) {
                            let field = &self.fields.all[*at];
                            match &values[*at] {
                                Some(value) => texts.push(text_of(value, &field.ty).as_deref()),
                                None => texts.push(field.if_absent.as_deref()),
                            }
                        }
                        rows.rows.push(range.clone());
                    }
                    Err(error) => rows.rejected.push((range.clone(), error)),
                }
            }
        }
        rows.finish(&self.source, request)
    }

    /// One for each field. Of two equal keys, the first counts.
    fn values_of<'a>(&self, row: &'a str) -> Result<Vec<Option<Cow<'a, str>>>> {
        let (mut values, positions) = (vec![None; self.fields.all.len()], &self.fields.positions);
        self.options.visit(row, |key, value| {
            let position = match key {
                Key::Path(number) => Some(number),
                Key::Name(name) => {
                    positions.get(name).or_else(|| positions.get(&name.to_lowercase())).copied()
                }
            };
            if let Some(position) = position {
                values[position].get_or_insert(value);
            }
        })?;
        if self.fields.needs_one && values.iter().all(Option::is_none) {
            return Err(Error::invalid(match self.options.paths.is_some() {
                true => "none of the jsonpaths finds anything in the row",
                false => "no key of the row names a column; set jsonpaths, json_root or columns",
            }));
        }
        Ok(values)
    }
}

/// The text that gives `value` when it is cast to `ty`.
fn text_of<'a>(value: &'a str, ty: &SqlType) -> Option<Cow<'a, str>> {
    let takes_json = ty.is_json() || ty.is_nested();
    let holds_json = |text: &str| {
        text.trim_start().starts_with(['[', '{']) && json::compact(text, &mut String::new()).is_ok()
    };
    Some(match (value, json::unquoted(value)) {
        ("null", _) => return None,
        ("true", _) if ty.is_numeric() => "1".into(),
        ("false", _) if ty.is_numeric() => "0".into(),
        // Connectors send a container, or a document, as a string that holds its JSON.
        (_, Some(text)) if !takes_json || holds_json(&text) => text,
        _ => value.into(),
    })
}
