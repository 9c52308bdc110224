//! The statements about materialized views.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{
    CreateMaterialized, CreateView, MaterializedChange, MaterializedStatement, ObjectName,
    RefreshClause, RefreshTrigger, TableKey, TableModel, TableOptions, ViewPartitioning,
};

const METHODS: [(&str, bool); 2] = [("COMPLETE", true), ("AUTO", false)];
const UNIT_SECONDS: [(&str, u64); 5] =
    [("SECOND", 1), ("MINUTE", 60), ("HOUR", 3600), ("DAY", 86_400), ("WEEK", 604_800)];

impl Parser<'_> {
    /// Takes nothing, and gives `None`, unless one of these statements comes next.
    pub(super) fn materialized_statement(&mut self) -> Result<Option<MaterializedStatement>> {
        let pauses = [("PAUSE MATERIALIZED VIEW", true), ("RESUME MATERIALIZED VIEW", false)];
        (self.refuse(&["CANCEL MATERIALIZED VIEW"]))
            .map_err(|refusal| refusal.with_hint("PAUSE its job, or KILL the REFRESH"))?;
        Ok(Some(if self.eat("CREATE MATERIALIZED VIEW") {
            MaterializedStatement::Create(Box::new(self.create_materialized()?))
        } else if self.eat("REFRESH MATERIALIZED VIEW") {
            let name = self.object_name()?;
            (self.refuse_after("refreshing by", &["PARTITION", "PARTITIONS"]))
                .map_err(|refusal| refusal.with_hint("use COMPLETE or AUTO"))?;
            MaterializedStatement::Refresh { name, is_complete: self.eat_one_of(&METHODS) }
        } else if self.eat("ALTER MATERIALIZED VIEW") {
            let (name, change) = (self.object_name()?, self.materialized_change()?);
            MaterializedStatement::Alter { name, change }
        } else if let Some(is_paused) = self.eat_one_of(&pauses) {
            self.expect("JOB")?;
            self.expect("ON")?;
            let change = MaterializedChange::SetPaused(is_paused);
            MaterializedStatement::Alter { name: self.object_name()?, change }
        } else if self.eat("DROP MATERIALIZED VIEW") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.asynchronous_view()?);
            MaterializedStatement::Drop { name, if_exists }
        } else if self.eat("SHOW CREATE MATERIALIZED VIEW") {
            MaterializedStatement::ShowCreate(self.asynchronous_view()?)
        } else {
            return Ok(None);
        }))
    }

    /// A synchronous one is named together with its table.
    fn asynchronous_view(&mut self) -> Result<ObjectName> {
        let name = self.object_name()?;
        if self.at("ON") { Err(synchronous()) } else { Ok(name) }
    }

    /// What follows CREATE MATERIALIZED VIEW.
    fn create_materialized(&mut self) -> Result<CreateMaterialized> {
        let (mode, name) = (self.create_mode(false)?, self.object_name()?);
        if self.at("AS") {
            return Err(synchronous());
        }
        let columns = self.view_columns()?;
        let is_deferred = self.eat("BUILD") && {
            let modes = [("DEFERRED", true), ("IMMEDIATE", false)];
            self.eat_one_of(&modes).ok_or_else(|| self.mismatch("IMMEDIATE or DEFERRED"))?
        };
        let refresh = self.after("REFRESH", Self::refresh_clause)?.unwrap_or_default();
        let mut options = TableOptions::default();
        if self.eat_any(&["DUPLICATE KEY", "KEY"]) {
            options.key =
                Some(TableKey { model: TableModel::Duplicate, columns: self.column_names()? });
        }
        options.comment = self.after("COMMENT", Self::string)?;
        let partition_by =
            self.after("PARTITION BY", |parser| parser.parenthesized(Self::view_partitioning))?;
        options.distribution = self.after("DISTRIBUTED", Self::distribution)?;
        options.properties = self.optional_properties()?;
        let (query, query_text) = self.view_query()?;
        let view = CreateView { name, mode, columns, comment: None, query, query_text };
        Ok(CreateMaterialized { view, is_deferred, refresh, partition_by, options })
    }

    fn view_partitioning(&mut self) -> Result<ViewPartitioning> {
        if !self.eat("DATE_TRUNC (") {
            return Ok(ViewPartitioning { column: self.name()?, unit: None });
        }
        let column = self.name()?;
        self.expect(",")?;
        let unit = Some(self.string()?);
        self.expect(")")?;
        Ok(ViewPartitioning { column, unit })
    }

    /// What follows REFRESH.
    fn refresh_clause(&mut self) -> Result<RefreshClause> {
        let is_complete = self.eat_one_of(&METHODS);
        let trigger = self.after("ON", Self::refresh_trigger)?;
        if is_complete.is_none() && trigger.is_none() {
            return Err(self.mismatch("COMPLETE, AUTO or ON"));
        }
        Ok(RefreshClause { is_complete, trigger })
    }

    fn refresh_trigger(&mut self) -> Result<RefreshTrigger> {
        if self.eat("MANUAL") {
            return Ok(RefreshTrigger::Manual);
        }
        if self.eat("COMMIT") {
            return Ok(RefreshTrigger::Commit);
        }
        if !self.eat("SCHEDULE EVERY") {
            return Err(self.mismatch("MANUAL, COMMIT or SCHEDULE EVERY"));
        }
        let count: u32 = self.number_within("EVERY", 1..=u32::MAX)?;
        let unit_seconds = (self.eat_one_of(&UNIT_SECONDS))
            .ok_or_else(|| self.mismatch("SECOND, MINUTE, HOUR, DAY or WEEK"))?;
        let starts = self.after("STARTS", Self::string)?;
        Ok(RefreshTrigger::Schedule { every_seconds: u64::from(count) * unit_seconds, starts })
    }

    fn materialized_change(&mut self) -> Result<MaterializedChange> {
        if self.eat_any(&["RENAME TO", "RENAME"]) {
            self.name().map(MaterializedChange::Rename)
        } else if self.eat("REFRESH") {
            self.refresh_clause().map(MaterializedChange::Refresh)
        } else if self.eat("SET") {
            self.properties().map(MaterializedChange::Set)
        } else if self.eat("REPLACE WITH MATERIALIZED VIEW") {
            let other = self.name()?;
            let properties = self.optional_properties()?;
            Ok(MaterializedChange::Replace { other, properties })
        } else {
            Err(self.mismatch("RENAME, REFRESH, SET or REPLACE WITH MATERIALIZED VIEW"))
        }
    }
}

fn synchronous() -> Error {
    Error::unsupported("a synchronous materialized view").with_hint(
        "it only adds speed, so leave it out; or create one with REFRESH ON COMMIT and query it by name",
    )
}
