//! SHOW CATALOGS, SHOW CATALOG and SHOW CREATE CATALOG. No secret's value is shown.

use nerite_catalog::{CATALOG_NAME, ExternalCatalog, Properties, Snapshot};
use nerite_types::text::name_quoted;
use nerite_types::{Result, SqlType, TimeZone};

use crate::Listing;
use crate::create::{comment_clause, properties_clause};
use crate::listing::TEXT;
use crate::text::millis_text;

/// What Doris shows in place of a secret.
const MASK: &str = "*XXX";

/// The built-in catalog, and then the others in order of name.
pub fn show_catalogs(
    snapshot: &Snapshot,
    is_seen: impl Fn(&str) -> bool,
    current: &str,
    zone: TimeZone,
) -> Result<Listing> {
    let columns = [
        ("CatalogId", SqlType::BigInt),
        ("CatalogName", TEXT),
        ("Type", TEXT),
        ("IsCurrent", TEXT),
        ("CreateTime", TEXT),
        ("LastUpdateTime", TEXT),
        ("Comment", TEXT),
    ];
    let text = |cell: &str| Some(cell.to_owned());
    let is_current = |name: &str| text(if name == current { "Yes" } else { "No" });
    let time = |time_ms| Some(millis_text(time_ms, zone));
    let internal = [
        text("0"),
        text(CATALOG_NAME),
        text("internal"),
        is_current(CATALOG_NAME),
        None,
        None,
        text("The built-in catalog"),
    ];
    let external =
        snapshot.external_catalogs().filter(|catalog| is_seen(&catalog.name)).map(|catalog| {
            [
                Some(catalog.id.0.to_string()),
                text(&catalog.name),
                catalog.properties.get("type").map(|kind| kind.to_lowercase()),
                is_current(&catalog.name),
                time(catalog.create_time_ms),
                time(catalog.update_time_ms),
                text(&catalog.comment),
            ]
        });
    Listing::from_typed_text(columns, [internal].into_iter().chain(external))
}

pub fn show_catalog(properties: &Properties, is_secret: fn(&str) -> bool) -> Result<Listing> {
    Listing::from_text(
        ["Key", "Value"],
        masked(properties, is_secret).into_iter().map(<[_; 2]>::from),
    )
}

pub fn show_create_catalog(
    catalog: &ExternalCatalog,
    is_secret: fn(&str) -> bool,
) -> Result<Listing> {
    let (name, comment) = (name_quoted(&catalog.name), comment_clause("\n", &catalog.comment));
    let properties = properties_clause(&masked(&catalog.properties, is_secret));
    let statement = format!("CREATE CATALOG {name}{comment}{properties}");
    Listing::from_text(["Catalog", "CreateCatalog"], [[catalog.name.clone(), statement]])
}

pub(crate) fn masked(properties: &Properties, is_secret: fn(&str) -> bool) -> Properties {
    let shown = |key: &str, value: &str| if is_secret(key) { MASK } else { value }.to_owned();
    properties.iter().map(|(key, value)| (key.clone(), shown(key, value))).collect()
}

#[cfg(test)]
mod tests {
    use nerite_types::text::value_text;

    use super::*;

    #[test]
    fn a_listing_parses_its_cells_as_their_types_and_keeps_nulls() {
        let Listing { columns, batch } =
            show_catalogs(&Snapshot::default(), |_| true, CATALOG_NAME, TimeZone::utc()).unwrap();
        let cell = |index: usize| value_text(batch.column(index), &columns[index].ty, 0).unwrap();
        assert_eq!(batch.column(0).data_type(), &SqlType::BigInt.to_arrow());
        assert_eq!([0, 1, 4].map(cell), [Some("0".to_owned()), Some("internal".to_owned()), None]);
    }
}
