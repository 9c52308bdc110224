//! Users, roles, GRANT and REVOKE.
//!
//! Invariant: nobody gains a privilege through these that whoever ran them lacked. So granting one
//! needs it, and changing a user or a role needs all that it holds.

use nerite_binder::Place;
use nerite_catalog::{AccountChange, Change, Grantee, Password};
use nerite_syntax::ast::{self, AccountStatement, GivenPassword, GrantLevel, UserOptions};
use nerite_system as system;
use nerite_types::{Identity, Level, Result};

use super::bind::{Action, Binding};
use crate::access::{Access, Privilege};

pub(super) const MANAGING_USERS: Access = Access::server(Privilege::Grant);

impl Binding<'_> {
    pub(super) fn account(&mut self, statement: AccountStatement) -> Result<Action> {
        let accounts = self.run.snapshot.accounts();
        let own = &self.run.session.caller.identity;
        let changes = match statement {
            AccountStatement::CreateUser { identity, if_not_exists, options } => {
                self.accesses.push(MANAGING_USERS);
                if if_not_exists && accounts.user(&identity).is_ok() {
                    return Ok(Action::Nothing);
                }
                // With a more specific host, it would log in instead of a user of the same name.
                let namesakes = accounts.users().filter(|user| user.identity.name == identity.name);
                self.accesses.extend(namesakes.flat_map(|user| accounts.grants_of(user)).cloned());
                let settings = self.user_settings(&identity, options)?;
                // Had another session just created it, the settings would change that user.
                [vec![AccountChange::CreateUser { identity, if_not_exists: false }], settings]
                    .concat()
            }
            AccountStatement::AlterUser { identity, if_exists, options } => {
                let identity = identity.unwrap_or_else(|| own.clone());
                if identity != *own || options.role.is_some() {
                    self.change_user(&identity);
                }
                if if_exists && accounts.user(&identity).is_err() {
                    return Ok(Action::Nothing);
                }
                self.user_settings(&identity, options)?
            }
            AccountStatement::DropUser { identity, if_exists } => {
                self.change_user(&identity);
                vec![AccountChange::DropUser { identity, if_exists }]
            }
            AccountStatement::CreateRole { name, if_not_exists, comment } => {
                self.accesses.push(MANAGING_USERS);
                if if_not_exists && accounts.role(&name).is_ok() {
                    return Ok(Action::Nothing);
                }
                let (of, comment) = (Grantee::Role(name.clone()), comment.unwrap_or_default());
                vec![
                    AccountChange::CreateRole { name, if_not_exists },
                    AccountChange::SetComment { of, comment },
                ]
            }
            AccountStatement::AlterRole { name, comment } => {
                self.accesses.push(MANAGING_USERS);
                vec![AccountChange::SetComment { of: Grantee::Role(name), comment }]
            }
            AccountStatement::DropRole { name, if_exists } => {
                self.change_role(&name);
                vec![AccountChange::DropRole { name, if_exists }]
            }
            AccountStatement::SetPrivileges { privileges, on, of, is_held } => {
                let level = level(on, &self.run.state.place);
                let of = match of {
                    ast::Grantee::User(identity) => Grantee::User(identity),
                    ast::Grantee::Role(name) => Grantee::Role(name),
                };
                let access = |privilege| Access { level: level.clone(), privilege };
                self.accesses.push(access(Privilege::Grant));
                self.accesses.extend(privileges.iter().copied().map(access));
                (privileges.into_iter().map(access))
                    .map(|access| AccountChange::SetAccess { of: of.clone(), access, is_held })
                    .collect()
            }
            AccountStatement::SetRoles { roles, of, is_held } => {
                roles.iter().for_each(|role| self.change_role(role));
                let change = |role| AccountChange::SetRole { of: of.clone(), role, is_held };
                roles.into_iter().map(change).collect()
            }
            AccountStatement::ShowGrants(identity) => {
                let identity = identity.as_ref().unwrap_or(own);
                self.accesses.extend((identity != own).then_some(MANAGING_USERS));
                let user = accounts.user(identity)?;
                return self.list(system::show_grants(accounts, [user].into_iter())?, None);
            }
            AccountStatement::ShowAllGrants => {
                self.accesses.push(MANAGING_USERS);
                return self.list(system::show_grants(accounts, accounts.users())?, None);
            }
            AccountStatement::ShowRoles => {
                self.accesses.push(MANAGING_USERS);
                return self.list(system::show_roles(accounts)?, None);
            }
        };
        Ok(Action::Accounts(changes.into_iter().map(Change::Accounts).collect()))
    }

    fn user_settings(
        &mut self,
        user: &Identity,
        options: UserOptions,
    ) -> Result<Vec<AccountChange>> {
        let mut changes = Vec::new();
        if let Some(given) = options.password {
            let password = match given {
                GivenPassword::Text(text) => Password::of_text(&text),
                GivenPassword::Digest(digest) => Password::of_digest(&digest)?,
            };
            changes.push(AccountChange::SetPassword { identity: user.clone(), password });
        }
        if let Some(role) = options.role {
            self.change_role(&role);
            changes.push(AccountChange::SetRole { of: user.clone(), role, is_held: true });
        }
        let of = Grantee::User(user.clone());
        changes.extend(options.comment.map(|comment| AccountChange::SetComment { of, comment }));
        Ok(changes)
    }

    fn change_user(&mut self, identity: &Identity) {
        let accounts = self.run.snapshot.accounts();
        let held = accounts.user(identity).into_iter().flat_map(|user| accounts.grants_of(user));
        self.accesses.extend([MANAGING_USERS].into_iter().chain(held.cloned()));
    }

    fn change_role(&mut self, name: &str) {
        let held =
            self.run.snapshot.accounts().role(name).into_iter().flat_map(|role| &role.grants);
        self.accesses.extend([MANAGING_USERS].into_iter().chain(held.cloned()));
    }
}

fn level(written: GrantLevel, place: &Place) -> Level {
    let or_current =
        |catalog: Option<String>| catalog.unwrap_or_else(|| place.catalog().to_owned());
    match written {
        GrantLevel::Server => Level::SERVER,
        GrantLevel::Catalog(catalog) => Level::of(&[&or_current(catalog)]),
        GrantLevel::Database { catalog, name } => Level::of(&[&or_current(catalog), &name]),
        GrantLevel::Table { catalog, database, name } => {
            Level::of(&[&or_current(catalog), &database, &name])
        }
    }
}
