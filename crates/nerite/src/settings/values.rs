//! The kinds of value that settings take.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

/// Where a database is.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Data {
    Folder(PathBuf),
    /// `s3://bucket/prefix`
    Bucket(String),
}

impl FromStr for Data {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("s3", _)) => Ok(Self::Bucket(text.to_owned())),
            Some((scheme, _)) => {
                Err(format!("{scheme}:// is not supported; name a folder, or s3://bucket/prefix"))
            }
            None => text.parse().map(|Folder(path)| Self::Folder(path)),
        }
    }
}

impl TryFrom<String> for Data {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A local folder. An address such as `s3://bucket` must not be taken for a relative path.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Folder(pub PathBuf);

impl FromStr for Folder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some((scheme, _)) => Err(format!("{scheme}:// is not supported; name a local folder")),
            None if text.is_empty() => Err("a folder's name cannot be empty".to_owned()),
            None => Ok(Self(text.into())),
        }
    }
}

impl TryFrom<String> for Folder {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A positive number of bytes, written with a unit.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a size; write one such as 512MiB or 8GiB");
        let unit_start = text.find(char::is_alphabetic).ok_or_else(invalid)?;
        let (number, unit) = text.split_at(unit_start);
        let unit_bytes: u64 = match unit.to_ascii_lowercase().as_str() {
            "b" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            "t" | "tib" => 1 << 40,
            _ => return Err(invalid()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| invalid())? * unit_bytes as f64;
        (1.0..i64::MAX as f64).contains(&bytes).then_some(Self(bytes as u64)).ok_or_else(invalid)
    }
}

impl TryFrom<String> for ByteSize {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_positive_number_and_a_unit() {
        let bytes = |text: &str| text.parse::<ByteSize>().ok().map(|size| size.0);
        assert_eq!(bytes("8GiB"), Some(8 << 30));
        assert_eq!(bytes("1.5 gb"), Some(1_500_000_000));
        assert_eq!(bytes("512M"), Some(512 << 20));
        for text in ["", "8", "GiB", "0GiB", "-1GiB", "8 parsecs", "99999999999TiB", "70%"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }
}
