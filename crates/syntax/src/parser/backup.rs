//! Repositories, BACKUP and RESTORE, and the SHOW statements about them.

use nerite_types::Result;

use super::Parser;
use crate::ast::{BackupStatement, RepositoryKind, Transfer, TransferredTable};

impl Parser<'_> {
    /// Takes nothing, and gives `None`, unless one of these statements comes next.
    pub(super) fn backup_statement(&mut self) -> Result<Option<BackupStatement>> {
        let creates = [("CREATE REPOSITORY", false), ("CREATE READ ONLY REPOSITORY", true)];
        let jobs = [
            ("SHOW BACKUP", (false, false)),
            ("SHOW RESTORE", (true, false)),
            ("SHOW BRIEF RESTORE", (true, true)),
        ];
        self.refuse(&["BACKUP GLOBAL", "RESTORE GLOBAL"])?;
        Ok(Some(if let Some(is_read_only) = self.eat_one_of(&creates) {
            self.repository(is_read_only)?
        } else if self.eat("DROP REPOSITORY") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            BackupStatement::DropRepository { name, if_exists }
        } else if self.eat("BACKUP") {
            BackupStatement::Backup(self.transfer(false)?)
        } else if self.eat("RESTORE") {
            BackupStatement::Restore(self.transfer(true)?)
        } else if self.eat("SHOW REPOSITORIES") {
            BackupStatement::ShowRepositories
        } else if self.eat("SHOW CREATE REPOSITORY") {
            self.expect("FOR")?;
            BackupStatement::ShowCreateRepository(self.name()?)
        } else if self.eat("SHOW SNAPSHOT") {
            self.show_snapshots()?
        } else if let Some((is_restore, is_brief)) = self.eat_one_of(&jobs) {
            let (database, filter) = (self.shown_database()?, self.after("WHERE", Self::expr)?);
            BackupStatement::ShowJobs { is_restore, is_brief, database, filter }
        } else {
            return Ok(None);
        }))
    }

    /// From the repository's name on.
    fn repository(&mut self, is_read_only: bool) -> Result<BackupStatement> {
        let name = self.name()?;
        self.expect("WITH")?;
        (self.refuse_after("a repository WITH", &["BROKER", "HDFS"]))
            .map_err(|refusal| refusal.with_hint("use S3 or LOCAL"))?;
        let kinds = [("S3", RepositoryKind::S3), ("LOCAL", RepositoryKind::Local)];
        let kind = self.eat_one_of(&kinds).ok_or_else(|| self.mismatch("S3 or LOCAL"))?;
        self.expect("ON")?;
        self.expect("LOCATION")?;
        let location = self.string()?;
        let properties = self.optional_properties()?;
        Ok(BackupStatement::CreateRepository { name, is_read_only, kind, location, properties })
    }

    /// What follows BACKUP or RESTORE.
    fn transfer(&mut self, is_restore: bool) -> Result<Transfer> {
        self.expect("SNAPSHOT")?;
        let snapshot = self.object_name()?;
        self.expect(if is_restore { "FROM" } else { "TO" })?;
        let repository = self.name()?;
        let is_only = self.eat("ON");
        let mut tables = Vec::new();
        if is_only || self.eat("EXCLUDE") {
            tables = self.parenthesized_list(|parser| parser.transferred(is_restore && is_only))?;
        }
        let properties = self.optional_properties()?;
        Ok(Transfer { snapshot, repository, is_only, tables, properties })
    }

    fn transferred(&mut self, may_be_renamed: bool) -> Result<TransferredTable> {
        let name = self.name()?;
        self.refuse_after("a backup of a", &["TEMPORARY PARTITION"])?;
        let partitions = match self.eat_any(&["PARTITION", "PARTITIONS"]) {
            true if self.at("(") => self.column_names()?,
            true => vec![self.name()?],
            false => Vec::new(),
        };
        let new_name = if may_be_renamed { self.after("AS", Self::name)? } else { None };
        Ok(TransferredTable { name, partitions, new_name })
    }

    /// What follows SHOW SNAPSHOT.
    fn show_snapshots(&mut self) -> Result<BackupStatement> {
        self.expect("ON")?;
        let repository = self.name()?;
        let equals = |parser: &mut Self, column| {
            parser.expect(column)?;
            parser.expect("=")?;
            parser.string()
        };
        let snapshot = self.after("WHERE", |parser| equals(parser, "SNAPSHOT"))?;
        let timestamp = match snapshot {
            Some(_) => self.after("AND", |parser| equals(parser, "TIMESTAMP"))?,
            None => None,
        };
        Ok(BackupStatement::ShowSnapshots { repository, snapshot, timestamp })
    }
}
