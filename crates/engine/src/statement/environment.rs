//! A running statement, as the binder sees it.

use nerite_functions::Context;
use nerite_syntax::ast::VariableScope;
use nerite_types::Result;

use super::Run;
use crate::brief::Circumstances;
use crate::surroundings::Surroundings;
use crate::variables::Variables;

impl Run {
    pub(super) fn circumstances(&self) -> Circumstances {
        Circumstances {
            now_nanos: self.began_at_nanos,
            user: self.session.caller.identity.clone(),
            address: self.session.caller.address.clone(),
            connection_id: self.session.connection.id,
            last_query_id: self.session.connection.last_query_id(),
        }
    }

    pub(super) fn context(&self) -> Result<Context> {
        let state = &self.state;
        self.circumstances().into_context(&state.variables, &state.place, &self.interrupt.flag)
    }

    pub(super) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            scans: &self.engine().resources.scans,
            python: &self.interrupt.python,
            snapshot: &self.snapshot,
            variables: &self.state.variables,
            user_variables: &self.state.user_variables,
            resolved: &self.resolved,
            first_run: self.first_run.as_ref(),
        }
    }

    pub(super) fn variables(&self, scope: VariableScope) -> Variables {
        match scope {
            VariableScope::Session => self.state.variables.clone(),
            VariableScope::Global => Variables::global(&self.snapshot),
        }
    }
}
