//! The patterns of `sequence_match` and `sequence_count`, such as `(?1)(?t<=60)(?2).*(?3)`.
//!
//! All the ways of matching advance together, one event at a time, so no pattern backtracks.

use std::cmp::Ordering;

use nerite_types::{Error, Result};

use super::Event;
use crate::calendar::MICROS_PER_SECOND;

const STEPS_MAX: usize = 128;

#[derive(Clone, Copy)]
enum Step {
    /// One event that meets any of these conditions.
    Event(u64),
    /// Any number of events.
    Gap,
    /// Any number of events, and then one whose distance from the step before compares so.
    TimedGap { order: Ordering, seconds: i64 },
}

/// The matches that are under way at one step.
#[derive(Clone, Default)]
struct Progress {
    /// An `Event` took the previous event; a `Gap` has been entered.
    is_reached: bool,
    /// The seconds that a `TimedGap` may count from, ascending.
    origins: Vec<i64>,
}

/// Ends with an `Event`.
pub(super) struct Pattern(Vec<Step>);

impl Pattern {
    pub fn parse(text: &str, condition_count: usize) -> Result<Self> {
        let invalid = |fault: &str| Error::invalid(format!("the event pattern '{text}' {fault}"));
        let (mut steps, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (step, after) = next_step(rest, condition_count).ok_or_else(|| {
                invalid(&format!("is malformed at '{rest}'")).with_hint(format_args!(
                    "use (?1) to (?{condition_count}), '.', '.*' and times such as (?t<=60)"
                ))
            })?;
            if matches!(
                (steps.last(), step),
                (None | Some(Step::TimedGap { .. }), Step::TimedGap { .. })
            ) {
                return Err(invalid("has a time with no event before it"));
            }
            if steps.len() == STEPS_MAX {
                return Err(invalid(&format!("has over {STEPS_MAX} parts")));
            }
            steps.push(step);
            rest = after;
        }
        while matches!(steps.last(), Some(Step::Gap)) {
            steps.pop();
        }
        match steps.last() {
            Some(Step::Event(_)) => Ok(Self(steps)),
            _ => Err(invalid("must end with an event")),
        }
    }

    /// Each match ends as early as it can, and the next starts after it.
    pub fn count_matches(&self, events: &[Event]) -> usize {
        let mut progress = vec![Progress::default(); self.0.len()];
        let (mut matches, mut previous_second) = (0, 0);
        for event in events {
            let second = event.micros.div_euclid(MICROS_PER_SECOND);
            // Whether some match stands just before this step, with this event still to take.
            let (mut arrives, mut origin) = (true, second);
            for (step, progress) in self.0.iter().zip(&mut progress) {
                (arrives, origin) = match *step {
                    Step::Event(conditions) => {
                        let takes = arrives && event.conditions & conditions != 0;
                        (std::mem::replace(&mut progress.is_reached, takes), previous_second)
                    }
                    Step::Gap => {
                        progress.is_reached |= arrives;
                        (progress.is_reached, second)
                    }
                    Step::TimedGap { order, seconds } => {
                        progress.origins.extend(arrives.then_some(origin));
                        (
                            has_origin(&progress.origins, order, second.saturating_sub(seconds)),
                            second,
                        )
                    }
                };
            }
            if progress.last().is_some_and(|last| last.is_reached) {
                matches += 1;
                progress.fill(Progress::default());
            }
            previous_second = second;
        }
        matches
    }
}

/// `exact` is the origin whose distance is just the one that the pattern names.
fn has_origin(origins: &[i64], order: Ordering, exact: i64) -> bool {
    match order {
        Ordering::Less => origins.last().is_some_and(|latest| *latest > exact),
        Ordering::Equal => origins.binary_search(&exact).is_ok(),
        Ordering::Greater => origins.first().is_some_and(|earliest| *earliest < exact),
    }
}

fn next_step(text: &str, condition_count: usize) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix(".*") {
        return Some((Step::Gap, rest));
    }
    if let Some(rest) = text.strip_prefix('.') {
        return Some((Step::Event(u64::MAX), rest));
    }
    let (inside, rest) = text.strip_prefix("(?")?.split_once(')')?;
    let (operator, digits) = inside.split_at(inside.find(|char: char| char.is_ascii_digit())?);
    let number: i64 = digits.parse().ok()?;
    let timed = |order, seconds| Step::TimedGap { order, seconds };
    let step = match operator {
        "" if (1..=condition_count as i64).contains(&number) => Step::Event(1 << (number - 1)),
        "t<" => timed(Ordering::Less, number),
        "t<=" => timed(Ordering::Less, number.saturating_add(1)),
        "t==" => timed(Ordering::Equal, number),
        "t>=" => timed(Ordering::Greater, number - 1),
        "t>" => timed(Ordering::Greater, number),
        _ => return None,
    };
    Some((step, rest))
}
