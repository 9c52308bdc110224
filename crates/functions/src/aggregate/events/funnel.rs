//! `window_funnel`: how far any chain of steps gets within a window of time.
//!
//! From each event that meets the first condition, a chain goes on to the earliest event that
//! decides its next step. A later start never finds an earlier such event, so each step's search
//! resumes where it last stopped, and the work is linear in the events for each step.

use nerite_types::{Error, Result};

use super::Event;
use crate::calendar::MICROS_PER_SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Default,
    /// A repeat of an earlier step ends the chain.
    Deduplication,
    /// A later step that comes too soon ends the chain.
    Fixed,
    /// Each step must be later than the one before.
    Increase,
}

pub(super) struct Funnel {
    window_micros: i64,
    mode: Mode,
    step_count: usize,
}

impl Funnel {
    pub fn new(window_seconds: i64, mode: &str, step_count: usize) -> Result<Self> {
        let mode = match mode {
            "default" => Mode::Default,
            "deduplication" => Mode::Deduplication,
            "fixed" => Mode::Fixed,
            "increase" => Mode::Increase,
            _ => {
                return Err(Error::invalid(format!("window_funnel has no mode '{mode}'"))
                    .with_hint("use 'default', 'deduplication', 'fixed' or 'increase'"));
            }
        };
        Ok(Self {
            window_micros: window_seconds.saturating_mul(MICROS_PER_SECOND),
            mode,
            step_count,
        })
    }

    pub fn longest_chain(&self, events: &[Event]) -> usize {
        let mut resume_at = vec![0; self.step_count];
        let starts = (0..events.len()).filter(|start| events[*start].conditions & 1 == 1);
        starts.map(|start| self.chain_from(start, events, &mut resume_at)).max().unwrap_or(0)
    }

    fn chain_from(&self, start: usize, events: &[Event], resume_at: &mut [usize]) -> usize {
        let mut last = start;
        for (step, next) in resume_at.iter_mut().enumerate().skip(1) {
            *next = (*next).max(last + 1);
            while events.get(*next).is_some_and(|event| !self.decides(step, events[last], *event)) {
                *next += 1;
            }
            let advances = events.get(*next).is_some_and(|event| {
                (event.conditions >> step) & 1 == 1
                    && event.micros - events[start].micros <= self.window_micros
            });
            if !advances {
                return step;
            }
            last = *next;
        }
        self.step_count
    }

    /// Whether a chain that waits for `step` either takes `event` or ends at it.
    fn decides(&self, step: usize, last: Event, event: Event) -> bool {
        let meets_step = (event.conditions >> step) & 1 == 1;
        match self.mode {
            Mode::Default => meets_step,
            Mode::Deduplication => event.conditions.trailing_zeros() as usize <= step,
            Mode::Fixed => event.conditions >> step != 0,
            Mode::Increase => meets_step && event.micros > last.micros,
        }
    }
}
