//! CREATE FUNCTION and DROP FUNCTION. Properties and bodies are passed on unchecked.

use nerite_types::{Error, Result, SqlType};

use super::{Parser, excerpt};
use crate::ast::{CreateFunction, FunctionKind, FunctionSignature, Statement, VariableScope};
use crate::lexer::TokenKind;

const KINDS: &[(&str, FunctionKind)] =
    &[("AGGREGATE", FunctionKind::Aggregate), ("TABLES", FunctionKind::Table)];

impl Parser<'_> {
    pub(super) fn at_function(&self) -> bool {
        self.at_any(&["FUNCTION", "GLOBAL", "SESSION", "LOCAL", "AGGREGATE", "TABLES"])
    }

    /// What follows `CREATE [OR REPLACE]`.
    pub(super) fn create_function(&mut self, or_replace: bool) -> Result<Statement> {
        let global = self.scope() == Some(VariableScope::Global);
        self.refuse_after("CREATE", &["ALIAS FUNCTION"])?;
        let kind = self.eat_one_of(KINDS).unwrap_or(FunctionKind::Scalar);
        self.expect("FUNCTION")?;
        let mode = self.create_mode(or_replace)?;
        let signature = self.signature(global)?;
        check_function_name(&signature.name.name)?;
        self.expect("RETURNS")?;
        let return_type = self.declared_type("return")?;
        let intermediate_type = self.after("INTERMEDIATE", Self::data_type)?;
        let properties = self.optional_properties()?;
        let body = self.after("AS", Self::body)?;
        Ok(Statement::CreateFunction(Box::new(CreateFunction {
            signature,
            mode,
            kind,
            return_type,
            intermediate_type,
            properties,
            body,
            dry_run: self.eat("DRY RUN"),
        })))
    }

    /// What follows DROP.
    pub(super) fn drop_function(&mut self) -> Result<Statement> {
        let global = self.scope() == Some(VariableScope::Global);
        self.expect("FUNCTION")?;
        let if_exists = self.eat("IF EXISTS");
        Ok(Statement::DropFunction { signature: self.signature(global)?, if_exists })
    }

    /// `[GLOBAL] FUNCTION name(types)`.
    pub(super) fn scoped_signature(&mut self) -> Result<FunctionSignature> {
        let global = self.scope() == Some(VariableScope::Global);
        self.expect("FUNCTION")?;
        self.signature(global)
    }

    fn signature(&mut self, global: bool) -> Result<FunctionSignature> {
        let mut name = self.object_name()?;
        name.name.make_ascii_lowercase();
        if global && name.database.is_some() {
            let message = format!("the GLOBAL function {name} cannot be in a database");
            return Err(Error::invalid(message).with_hint("leave out GLOBAL or the database"));
        }
        self.expect("(")?;
        let mut position = 0;
        let argument_types = self.list_until(")", |parser| {
            parser.refuse_after("a variadic function with", &["..."])?;
            position += 1;
            let ty = parser.declared_type(&format!("argument {position}"))?;
            parser.refuse_after("a variadic function with", &["..."])?;
            Ok(ty)
        })?;
        Ok(FunctionSignature { global, name, argument_types })
    }

    /// A sketch has no Python value, and is refused in the words that Doris's clients expect.
    fn declared_type(&mut self, role: &str) -> Result<SqlType> {
        let ty = self.data_type()?;
        if ty.is_sketch() {
            let message = format!("a Python function does not support {role} type {ty:#}");
            return Err(Error::invalid(message));
        }
        Ok(ty)
    }

    fn body(&mut self) -> Result<String> {
        match self.token.kind {
            TokenKind::Body | TokenKind::String => Ok(self.advance().value()),
            TokenKind::Unclosed if self.token.text.starts_with("$$") => Err(self
                .mismatch("$$")
                .with_hint("if your client splits statements at `;`, set another DELIMITER")),
            _ => Err(self.mismatch("Python source between $$ and $$")),
        }
    }
}

fn check_function_name(name: &str) -> Result<()> {
    if name.starts_with(|first: char| first.is_ascii_digit())
        || name.contains(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
    {
        return Err(Error::invalid(format!("`{}` is not a valid function name", excerpt(name)))
            .with_hint("use letters, digits and _, and do not start with a digit"));
    }
    Ok(())
}
