//! LIKE with several `%` and no other wildcard, which Arrow would run as a regular expression.

use arrow::array::{Array, StringViewArray};
use arrow::buffer::BooleanBuffer;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, LikeExpr, Literal};
use memchr::memmem::Finder;

/// The texts around the `%`.
#[derive(Debug)]
pub(super) struct Pieces {
    first: Vec<u8>,
    middle: Vec<Finder<'static>>,
    last: Vec<u8>,
    is_negated: bool,
}

impl Pieces {
    /// `None` unless `condition` tests a column of text against such a pattern.
    pub(super) fn of(condition: &PhysicalExprRef) -> Option<Self> {
        let like = condition.downcast_ref::<LikeExpr>()?;
        let ScalarValue::Utf8View(Some(pattern)) =
            like.pattern().downcast_ref::<Literal>()?.value()
        else {
            return None;
        };
        let is_plain = like.expr().is::<Column>() && !like.case_insensitive();
        Self::parse(pattern, like.negated()).filter(|_| is_plain)
    }

    fn parse(pattern: &str, is_negated: bool) -> Option<Self> {
        let pieces: Vec<_> = pattern.split('%').collect();
        let [first, middle @ .., last] = &pieces[..] else { return None };
        let is_arrow_as_quick = pieces.iter().filter(|piece| !piece.is_empty()).count() < 2;
        (!is_arrow_as_quick && !pattern.contains(['_', '\\'])).then(|| Self {
            first: first.as_bytes().to_vec(),
            middle: middle.iter().map(|piece| Finder::new(piece).into_owned()).collect(),
            last: last.as_bytes().to_vec(),
            is_negated,
        })
    }

    pub(super) fn passing(&self, texts: &StringViewArray) -> BooleanBuffer {
        let passes = |row| self.matches(texts.value(row).as_bytes()).is_some() != self.is_negated;
        let mask = BooleanBuffer::collect_bool(texts.len(), passes);
        match texts.nulls() {
            Some(nulls) => &mask & nulls.inner(),
            None => mask,
        }
    }

    fn matches<'a>(&self, mut text: &'a [u8]) -> Option<&'a [u8]> {
        if !self.first.is_empty() || !self.last.is_empty() {
            text = text.strip_prefix(&self.first[..])?.strip_suffix(&self.last[..])?;
        }
        let after = |rest: &'a [u8], piece: &Finder| {
            Some(&rest[piece.find(rest)? + piece.needle().len()..])
        };
        self.middle.iter().try_fold(text, after)
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::kernels::comparison::{like, nlike};

    use super::*;

    /// Every text of up to `length` of these letters.
    fn words(letters: &str, length: usize) -> Vec<String> {
        let longer = |words: Vec<String>, _| {
            let longer =
                words.iter().flat_map(|word| letters.chars().map(move |it| format!("{word}{it}")));
            longer.chain([String::new()]).collect()
        };
        (0..length).fold(vec![String::new()], longer)
    }

    #[test]
    fn every_short_pattern_agrees_with_arrows() {
        let texts: StringViewArray = words("aé\n", 5).into_iter().map(Some).chain([None]).collect();
        let mut taken = 0;
        for pattern in words("aé%_", 5) {
            for (is_negated, kernel) in [false, true].into_iter().zip([like, nlike]) {
                let Some(pieces) = Pieces::parse(&pattern, is_negated) else { continue };
                let expected = kernel(&texts, &StringViewArray::new_scalar(&pattern)).unwrap();
                let expected: BooleanBuffer = expected.iter().map(|it| it == Some(true)).collect();
                assert_eq!(pieces.passing(&texts), expected, "{pattern}");
                taken += 1;
            }
        }
        assert!(taken > 100);
    }
}
