//! Lambdas, such as the first argument of `array_map(x -> x + n, a)`.
//!
//! In the body, a name is a parameter, or else whatever it is just outside the lambda.

use nerite_functions::{self as functions, Typed};
use nerite_syntax::ast;
use nerite_types::{Error, Result};

use crate::block::{Block, Clause};
use crate::call::refuse_modifiers;
use crate::scope::{repeated_name, same_name};

/// A lambda whose body is being bound.
pub(crate) struct LambdaScope<'a> {
    parameters: &'a [String],
    lambda: functions::Lambda,
    /// The clause that the call is in.
    around: Clause,
}

impl<'a> Block<'a> {
    /// `call`'s first argument is the lambda of `parameters` and `body`.
    pub(crate) fn lambda_call(
        &mut self,
        call: &'a ast::Call,
        parameters: &'a [String],
        body: &'a ast::Expr,
    ) -> Result<Typed> {
        if call.database.is_some() {
            return Err(Error::unsupported("a lambda in a user's function"));
        }
        check_parameters_differ(parameters)?;
        let arrays = self.exprs(&call.arguments[1..])?;
        let lambda = functions::Lambda::new(&call.name, parameters.len(), arrays)?;
        refuse_modifiers(call)?;
        self.lambdas.push(LambdaScope { parameters, lambda, around: self.clause });
        let body = self.within(Clause::Lambda, |block| block.expr(body));
        self.leave_lambda()?.lambda.call(body?, self.binder.context)
    }

    /// A name in the body of the innermost lambda, and the rest of `path`: fields of a STRUCT.
    pub(crate) fn name_in_lambda<'p>(
        &mut self,
        path: &'p [String],
    ) -> Result<(Typed, &'p [String])> {
        let mut scope = self.leave_lambda()?;
        let mut parameters = scope.parameters.iter().zip(scope.lambda.parameters());
        let parameter = parameters.find(|(name, _)| same_name(name, &path[0]));
        drop(parameters);
        let found = match parameter {
            Some((_, value)) => Ok((value, &path[1..])),
            None => (self.within(scope.around, |block| block.name(path)))
                .map(|value| (scope.lambda.capture(value), &path[..0])),
        };
        self.lambdas.push(scope);
        found
    }

    fn leave_lambda(&mut self) -> Result<LambdaScope<'a>> {
        self.lambdas.pop().ok_or_else(|| Error::internal("a lambda's scope is missing"))
    }
}

fn check_parameters_differ(parameters: &[String]) -> Result<()> {
    match repeated_name(parameters) {
        Some(name) => {
            Err(Error::invalid(format!("a lambda has two parameters named `{name}`; rename one")))
        }
        None => Ok(()),
    }
}
