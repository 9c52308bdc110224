//! A recursive-descent parser, with precedence climbing for operators. This file is its cursor over
//! the tokens, its errors and its limits; each other file adds the rules of one part of the grammar.
//!
//! Invariants:
//! - The parser never backtracks, and looks a bounded number of tokens ahead.
//! - Every cycle of rules passes through [`Parser::nested`], and every loop that makes the tree
//!   taller calls [`Parser::grow`].
//! - A parser that has given an error is not used again.

mod account;
mod alter;
mod backup;
mod call;
mod catalog;
mod column;
mod data_type;
mod function;
mod group_by;
mod index;
mod materialized;
mod name;
mod operand;
mod operator;
mod parameter;
mod partition;
mod query;
mod relation;
mod select;
mod set;
mod show;
mod source;
mod statement;
mod table;
mod transfer;
mod upkeep;
mod view;
mod window;
mod write;

use std::fmt::Display;
use std::str::FromStr;

use nerite_types::{Error, ErrorKind, Result};

pub(crate) use self::parameter::Parameters;
use crate::ast::Properties;
use crate::lexer::{Lexer, Token, TokenKind};
use crate::{Dialect, HEIGHT_MAX, NESTING_MAX};

/// Enough for one level of nesting, and to drop the tallest tree after an error, in a debug build.
const STACK_RESERVE_BYTES: usize = 512 << 10;
const STACK_SEGMENT_BYTES: usize = 8 << 20;
const QUOTED_INPUT_CHARS_MAX: usize = 60;

pub(crate) struct Parser<'a> {
    source: &'a str,
    dialect: Dialect,
    /// Rests just after `token`.
    lexer: Lexer<'a>,
    token: Token<'a>,
    /// `token` in upper case if it is a word or a symbol, and otherwise empty.
    key: String,
    previous_end: usize,
    nesting: usize,
    /// Of the tallest tree finished so far within the innermost [`Parser::subtree`].
    height: usize,
    /// Set where there may be a credential, so that an error quotes only punctuation.
    hides_tokens: bool,
    pub parameters: Parameters<'a>,
    /// How many `?` have been taken.
    pub parameter_count: usize,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, dialect: Dialect) -> Self {
        Self::starting_at(source, 0, dialect)
    }

    fn starting_at(source: &'a str, start: usize, dialect: Dialect) -> Self {
        let mut parser = Self {
            source,
            dialect,
            lexer: Lexer::new(source, start),
            token: Token { kind: TokenKind::End, text: "", start },
            key: String::new(),
            previous_end: start,
            nesting: 0,
            height: 0,
            hides_tokens: false,
            parameters: Parameters::default(),
            parameter_count: 0,
        };
        parser.advance();
        parser
    }

    /// Applies a rule that must take all of the text.
    pub fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = rule(&mut self)?;
        if self.token.kind == TokenKind::End { Ok(parsed) } else { Err(self.mismatch("the end")) }
    }

    /// Skips empty statements, and gives `None` at the end of the text.
    pub fn at_next_statement(mut self) -> Option<Self> {
        self.hides_tokens = false;
        while self.eat(";") {}
        (self.token.kind != TokenKind::End).then_some(self)
    }

    /// Moves on, and gives the token that was current.
    fn advance(&mut self) -> Token<'a> {
        let taken = std::mem::replace(&mut self.token, self.lexer.next_token());
        self.previous_end = taken.end();
        self.key.clear();
        if matches!(self.token.kind, TokenKind::Word | TokenKind::Symbol) {
            self.key.push_str(self.token.text);
            self.key.make_ascii_uppercase();
        }
        taken
    }

    /// The token `distance` after the current one.
    fn peek(&self, distance: usize) -> Token<'a> {
        let mut lexer = self.lexer;
        (0..distance).fold(self.token, |_, _| lexer.next_token())
    }

    /// Whether `phrase` comes next: upper-case keywords and symbols, one blank apart.
    fn at(&self, phrase: &str) -> bool {
        let Some(rest) = phrase.strip_prefix(self.key.as_str()) else { return false };
        let mut lexer = self.lexer;
        match rest.strip_prefix(' ') {
            Some(rest) => rest.split(' ').all(|key| lexer.next_token().is(key)),
            None => rest.is_empty(),
        }
    }

    fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            for _ in phrase.split(' ') {
                self.advance();
            }
        }
        found
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Takes the first phrase that comes next, and gives its meaning.
    fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, key: &str) -> Result<()> {
        if self.eat(key) {
            Ok(())
        } else if key.starts_with(char::is_alphabetic) {
            Err(self.mismatch(key))
        } else {
            Err(self.mismatch(format_args!("'{key}'")))
        }
    }

    /// Applies `rule` if `phrase` comes next.
    fn after<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    /// One or more, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// None or more, with commas between, and then `closing`.
    fn list_until<T>(
        &mut self,
        closing: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.at(closing) { Vec::new() } else { self.list(item)? };
        self.expect(closing)?;
        Ok(items)
    }

    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = rule(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    fn parenthesized_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    fn string(&mut self) -> Result<String> {
        match self.token.kind {
            TokenKind::String => Ok(self.advance().value()),
            _ => self.text_parameter()?.ok_or_else(|| self.mismatch("a string")),
        }
    }

    fn whole_number<T: FromStr>(&mut self) -> Result<T> {
        if let Some(number) = self.whole_parameter()? {
            return Ok(number);
        }
        let Ok(number) = self.token.text.parse() else {
            let is_whole = self.token.text.parse::<u128>().is_ok();
            return Err(self.mismatch(if is_whole {
                "a smaller number"
            } else {
                "a whole number"
            }));
        };
        self.advance();
        Ok(number)
    }

    /// A number as written, with its minus sign.
    fn signed_number(&mut self, expected: &str) -> Result<String> {
        let sign = self.eat_one_of(&[("-", "-"), ("+", "")]).unwrap_or_default();
        if self.token.kind != TokenKind::Number {
            return Err(self.mismatch(expected));
        }
        Ok(format!("{sign}{}", self.advance().text))
    }

    /// `("key" = "value", ..)`, perhaps empty.
    fn properties(&mut self) -> Result<Properties> {
        self.pairs(Self::property_text)
    }

    /// Empty if no PROPERTIES comes next.
    fn optional_properties(&mut self) -> Result<Properties> {
        Ok(self.after("PROPERTIES", Self::properties)?.unwrap_or_default())
    }

    /// `("key" = value, ..)`, perhaps empty.
    fn pairs<T>(&mut self, value: fn(&mut Self) -> Result<T>) -> Result<Vec<(String, T)>> {
        self.hides_tokens = true;
        self.expect("(")?;
        let pairs = self.list_until(")", |parser| {
            let key = parser.property_text()?;
            parser.expect("=")?;
            Ok((key, value(parser)?))
        });
        self.hides_tokens = false;
        pairs
    }

    /// A word or a number needs no quotes.
    fn property_text(&mut self) -> Result<String> {
        match self.token.kind {
            TokenKind::Word | TokenKind::Number => Ok(self.advance().value()),
            _ => self.string(),
        }
    }

    /// The source from `start` through the last token taken.
    fn text_since(&self, start: usize) -> &'a str {
        self.source.get(start..self.previous_end).unwrap_or_default()
    }

    /// Applies a rule that may recurse, and counts it as one level of the tree.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting > NESTING_MAX {
            return Err(self.limit(format_args!("nesting is deeper than {NESTING_MAX} levels")));
        }
        self.nesting += 1;
        let parsed = stacker::maybe_grow(STACK_RESERVE_BYTES, STACK_SEGMENT_BYTES, || {
            self.subtree(|parser| {
                let parsed = rule(parser)?;
                parser.grow()?;
                Ok(parsed)
            })
        });
        self.nesting -= 1;
        parsed
    }

    /// Applies a rule whose tree stands beside, not on top of, those already parsed.
    fn subtree<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let siblings_height = std::mem::take(&mut self.height);
        let parsed = rule(self);
        self.height = self.height.max(siblings_height);
        parsed
    }

    /// Counts a node that is put on top of everything parsed in the current subtree.
    fn grow(&mut self) -> Result<()> {
        self.height += 1;
        if self.height > HEIGHT_MAX {
            let what = format_args!("operators or joins are chained more than {HEIGHT_MAX} deep");
            return Err(self.limit(what));
        }
        Ok(())
    }

    /// Refuses the first of `phrases` that comes next, by that name.
    fn refuse(&self, phrases: &[&str]) -> Result<()> {
        self.refuse_after("", phrases)
    }

    /// As [`Parser::refuse`], where the name needs `context` in front.
    fn refuse_after(&self, context: &str, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => Err(Error::unsupported(format!("{context} {phrase}").trim_start())),
            None => Ok(()),
        }
    }

    /// The error for a current token that no rule takes.
    fn mismatch(&self, expected: impl Display) -> Error {
        let text = self.token.text;
        let is_hidden = self.hides_tokens && self.token.kind != TokenKind::Symbol;
        let shown = if is_hidden { "..." } else { excerpt(text) };
        let problem = match self.token.kind {
            TokenKind::End => format!("mismatched input '<EOF>', expected {expected}"),
            TokenKind::Unclosed => {
                let closing = if text.starts_with("/*") { "*/" } else { &text[..1] };
                let closing = if closing == "$" { "$$" } else { closing };
                format!("mismatched input '{shown}', expected a closing {closing}")
            }
            _ => format!("mismatched input '{shown}', expected {expected}"),
        };
        Error::new(ErrorKind::Syntax, format!("syntax error at {}: {problem}", self.location()))
    }

    fn limit(&self, what: impl Display) -> Error {
        let message = format!("{what} at {}; simplify the statement", self.location());
        Error::new(ErrorKind::Limit, message)
    }

    /// Lines and characters both count from 1.
    fn location(&self) -> String {
        let before = &self.source[..self.token.start];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
        format!("line {line}, column {column}")
    }
}

/// The start of a token's first line, short enough for a message.
fn excerpt(text: &str) -> &str {
    first_chars(text.lines().next().unwrap_or_default(), QUOTED_INPUT_CHARS_MAX)
}

fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}
