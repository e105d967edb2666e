//! Shows how a test is going: with a bar on a terminal, and with lines in a log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::summary::Sample;

/// Where there is no bar.
const SAMPLES_PER_LINE: usize = 5;

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    pub fn new(started: Instant, duration: Duration) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} s  {msg}")
            .unwrap_or(ProgressStyle::default_bar());
        Self { bar: ProgressBar::new(duration.as_secs()).with_style(style), started }
    }

    /// `number` counts the samples from 0.
    pub fn show(&self, number: usize, sample: &Sample) {
        self.bar.set_position(sample.second as u64);
        self.bar.set_message(sample.to_string());
        if self.bar.is_hidden() && number.is_multiple_of(SAMPLES_PER_LINE) {
            self.say(sample);
        }
    }

    /// Leaves a line that stays, with the time.
    pub fn say(&self, news: impl Display) {
        self.bar.suspend(|| eprintln!("{:4.0} s  {news}", self.started.elapsed().as_secs_f64()));
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
