//! How far a run has got.

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error, if that is a terminal. It clears itself when dropped.
pub(super) struct Progress(ProgressBar);

impl Progress {
    pub(super) fn new(length: u64) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg}").expect("the template is valid");
        Self(ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// `count` is of what the run measures the rate of.
    pub(super) fn show(&self, position: u64, count: u64) {
        let rate = count as f64 / self.0.elapsed().as_secs_f64();
        self.0.set_position(position);
        self.0.set_message(format!("{} a second", HumanCount(rate as u64)));
    }
}
