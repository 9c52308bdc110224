//! System variables: their values in a session, kept as text that has been checked.

mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use nerite_catalog::Snapshot;
use nerite_functions::{TimeZone, Typed};
use nerite_optimizer::Optimizations;
use nerite_syntax::Dialect;
use nerite_system::Listing;
use nerite_types::{Error, ErrorKind, Result, Warning};
use table::{CHARACTER_SETS, DEFINITIONS, Kind, SQL_MODES, find};

const VALUE_BYTES_MAX: usize = 1024;

/// The values that differ from the defaults.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Variables(Arc<BTreeMap<String, String>>);

impl Variables {
    /// What `SET GLOBAL` has stored, which is what a new session starts with.
    pub(crate) fn global(snapshot: &Snapshot) -> Self {
        Self(Arc::new(snapshot.global_variables().clone()))
    }

    /// `value` comes from [`checked`]. `None` is the built-in default.
    pub(crate) fn set(&mut self, name: &str, value: Option<String>) {
        let values = Arc::make_mut(&mut self.0);
        match value {
            Some(value) => values.insert(name.to_owned(), value),
            None => values.remove(name),
        };
    }

    pub(crate) fn changed(&self, name: &str) -> Option<&String> {
        self.0.get(name)
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.changed(name)
            .map_or_else(|| find(name).map_or("", |known| known.default), String::as_str)
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    pub(crate) fn count(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or_default()
    }

    pub(crate) fn ratio(&self, name: &str) -> f64 {
        self.text(name).parse().unwrap_or_default()
    }

    /// The LIMIT of a query that has none.
    pub(crate) fn select_limit(&self) -> Option<u64> {
        Some(self.count("sql_select_limit")).filter(|rows| *rows < i64::MAX as u64)
    }

    pub(crate) fn time_zone(&self) -> Result<TimeZone> {
        TimeZone::parse(self.text("time_zone"))
    }

    pub(crate) fn optimizations(&self) -> Result<Optimizations> {
        Optimizations::all_but(self.text("disabled_optimizations"))
    }

    pub(crate) fn dialect(&self) -> Dialect {
        Dialect { pipes_as_concat: self.text("sql_mode").contains("PIPES_AS_CONCAT") }
    }

    /// The value of `@@name`.
    pub(crate) fn read(&self, name: &str) -> Result<Typed> {
        let definition = find(name).ok_or_else(|| {
            let message = format!("Unknown system variable '{name}'; SHOW VARIABLES lists them");
            Error::new(ErrorKind::UnknownVariable, message)
        })?;
        Ok(match definition.kind {
            Kind::Switch | Kind::FixedSwitch => Typed::bigint(self.is_on(name).into()),
            Kind::Count | Kind::ReadOnlyCount => Typed::bigint(self.count(name) as i64),
            _ => Typed::string(self.text(name)),
        })
    }

    pub(crate) fn listing(&self) -> Result<Listing> {
        let rows = DEFINITIONS.iter().map(|definition| {
            let (value, default) = (self.text(definition.name), definition.default);
            let changed = if value == default { "0" } else { "1" };
            [definition.name, value, default, changed].map(str::to_owned)
        });
        Listing::from_text(["Variable_name", "Value", "Default_Value", "Changed"], rows)
    }
}

/// Scripts set many of Doris's tuning variables, so an unknown one is only a warning.
pub(crate) fn warning_if_unknown(name: &str) -> Option<Warning> {
    find(name)
        .is_none()
        .then(|| Warning(format!("Unknown system variable '{name}'; setting it has no effect")))
}

/// `value` in its stored form, if the variable may take it. `None` is NULL.
pub(crate) fn checked(name: &str, value: Option<&str>) -> Result<String> {
    let definition = find(name).ok_or_else(|| Error::internal("checking an unknown variable"))?;
    let refuse = |way_out: &str| {
        let value: String = value.unwrap_or("NULL").chars().take(64).collect();
        let message =
            format!("Variable '{name}' can't be set to the value of '{value}'; {way_out}");
        Error::new(ErrorKind::BadVariableValue, message)
    };
    let text = match (value, definition.kind) {
        // Drivers ask for results with no conversion, which is what they always get.
        (None, Kind::CharacterSet) => return Ok(definition.default.to_owned()),
        (None, _) => return Err(refuse("give a value, or DEFAULT")),
        (Some(text), _) if text.len() > VALUE_BYTES_MAX => return Err(refuse("it is too long")),
        (Some(text), _) => text,
    };
    match definition.kind {
        Kind::Switch | Kind::FixedSwitch => {
            let switch = match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "on" => "true",
                "0" | "false" | "off" => "false",
                _ => return Err(refuse("use true or false")),
            };
            if matches!(definition.kind, Kind::FixedSwitch) && switch != definition.default {
                return Err(Error::unsupported(format_args!("{name} = {switch}")));
            }
            Ok(switch.to_owned())
        }
        Kind::Count => match text.parse::<u64>() {
            Ok(count) => Ok(count.min(i64::MAX as u64).to_string()),
            Err(_) => Err(refuse("use a whole number, 0 or more")),
        },
        Kind::Ratio => match text.parse::<f64>() {
            Ok(ratio) if (0.0..=1.0).contains(&ratio) => Ok(format!("{ratio:?}")),
            _ => Err(refuse("use a number from 0 to 1")),
        },
        Kind::Choice(words) => match words.iter().find(|word| word.eq_ignore_ascii_case(text)) {
            Some(word) => Ok((*word).to_owned()),
            None => Err(refuse(&format!("use {}", words.join(" or ")))),
        },
        Kind::ReadOnlyCount | Kind::ReadOnlyText => Err(refuse("it is read-only")),
        Kind::Text => Ok(text.to_owned()),
        Kind::Optimizations => match Optimizations::all_but(text) {
            Ok(_) => Ok(text.to_owned()),
            Err(cause) => Err(refuse(&cause.to_string())),
        },
        Kind::TimeZone if text.eq_ignore_ascii_case("SYSTEM") => Ok(definition.default.to_owned()),
        Kind::TimeZone => match TimeZone::parse(text) {
            Ok(_) => Ok(text.to_owned()),
            Err(_) => Err(refuse("use a name such as Europe/Paris, or an offset such as +08:00")),
        },
        Kind::SqlMode => sql_mode(text),
        Kind::CharacterSet => {
            match text.to_ascii_lowercase() {
                known if CHARACTER_SETS.contains(&known.as_str()) => Ok(known),
                _ => Err(Error::unsupported(format_args!("character set '{text}'"))
                    .with_hint("use utf8mb4")),
            }
        }
    }
}

fn sql_mode(text: &str) -> Result<String> {
    let text = text.to_ascii_uppercase();
    let modes: Vec<&str> = text.split(',').map(str::trim).filter(|mode| !mode.is_empty()).collect();
    if let Some(unknown) = modes.iter().find(|mode| !SQL_MODES.contains(mode)) {
        return Err(Error::unsupported(format_args!("sql_mode {unknown}")));
    }
    let known = SQL_MODES.iter().filter(|mode| modes.contains(mode));
    Ok(known.copied().collect::<Vec<_>>().join(","))
}
