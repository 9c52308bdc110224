//! The words of GRANT: who, what, and on which objects.
//!
//! Their serialised forms are part of the commit log's format.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A user. The same name from other hosts may be another user, with its own password and grants.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    /// A pattern for the client's address, in which `%` stands for any text.
    pub host: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    Node,
    /// Includes every other but `Node`.
    Admin,
    Grant,
    Select,
    Load,
    Alter,
    Create,
    Drop,
    Usage,
    ShowView,
    /// Seeing that an object exists, and its definition. Never granted: each of the others implies it.
    Show,
}

/// What a grant reaches. Objects go by name, and need not exist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Level(Vec<String>);

/// A privilege on everything at or under a level: as granted, or as a statement needs it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Access {
    pub level: Level,
    pub privilege: Privilege,
}

impl Identity {
    pub const ANY_HOST: &str = "%";

    pub fn root() -> Self {
        Self { name: "root".to_owned(), host: Self::ANY_HOST.to_owned() }
    }
}

impl Privilege {
    pub const GRANTABLE: [Self; 10] = [
        Self::Node,
        Self::Admin,
        Self::Grant,
        Self::Select,
        Self::Load,
        Self::Alter,
        Self::Create,
        Self::Drop,
        Self::Usage,
        Self::ShowView,
    ];

    /// As SHOW GRANTS writes it. GRANT takes it in any case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "Node_priv",
            Self::Admin => "Admin_priv",
            Self::Grant => "Grant_priv",
            Self::Select => "Select_priv",
            Self::Load => "Load_priv",
            Self::Alter => "Alter_priv",
            Self::Create => "Create_priv",
            Self::Drop => "Drop_priv",
            Self::Usage => "Usage_priv",
            Self::ShowView => "Show_view_priv",
            Self::Show => "any privilege",
        }
    }

    fn implies(self, wanted: Self) -> bool {
        match wanted {
            Self::Show => true,
            Self::Node => self == Self::Node,
            Self::ShowView => {
                matches!(
                    self,
                    Self::Admin | Self::ShowView | Self::Create | Self::Alter | Self::Drop
                )
            }
            _ => self == wanted || self == Self::Admin,
        }
    }
}

impl Level {
    pub const SERVER: Self = Self(Vec::new());

    /// A catalog, then a database, then a table or view. The first few name all that they hold.
    pub fn of(path: &[&str]) -> Self {
        Self(path.iter().map(|&name| name.to_owned()).collect())
    }

    pub fn path(&self) -> &[String] {
        &self.0
    }

    pub fn holds(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }
}

impl Access {
    pub const ADMIN: Self = Self::server(Privilege::Admin);

    pub const fn server(privilege: Privilege) -> Self {
        Self { level: Level::SERVER, privilege }
    }

    /// A privilege on a table also shows the database and the catalog that hold it.
    pub fn covers(&self, wanted: &Self) -> bool {
        let shows_holder = wanted.privilege == Privilege::Show && wanted.level.holds(&self.level);
        shows_holder
            || (self.level.holds(&wanted.level) && self.privilege.implies(wanted.privilege))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('\'', "''");
        write!(out, "'{}'@'{}'", quoted(&self.name), quoted(&self.host))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.0.len() {
            0 => return out.write_str("the server"),
            1 => "catalog",
            2 => "database",
            _ => "table",
        };
        write!(out, "{kind} '{}'", self.0.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::Privilege::{Admin, Load, Node, Select, Show};
    use super::*;

    fn access(privilege: Privilege, path: &[&str]) -> Access {
        Access { level: Level::of(path), privilege }
    }

    #[test]
    fn a_grant_reaches_only_its_own_privilege_and_objects() {
        let granted = access(Select, &["internal", "shop"]);
        assert!(granted.covers(&access(Select, &["internal", "shop", "sales"])));
        assert!(granted.covers(&access(Show, &["internal", "shop", "sales"])));
        assert!(granted.covers(&access(Show, &["internal"])));
        for refused in [
            access(Load, &["internal", "shop", "sales"]),
            access(Select, &["internal", "shopping", "sales"]),
            access(Select, &["lake", "shop", "sales"]),
            access(Select, &["internal"]),
            access(Show, &["internal", "payroll"]),
            Access::ADMIN,
        ] {
            assert!(!granted.covers(&refused), "{refused:?}");
        }
        assert!(!access(Admin, &[]).covers(&access(Node, &[])));
    }
}
