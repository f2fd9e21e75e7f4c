//! Progress on standard error. It is drawn only on a terminal, and wiped when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(100);

/// For a job that cannot be counted.
pub(super) fn waiting(doing: &'static str) -> ProgressBar {
    let progress = ProgressBar::no_length().with_style(style("{spinner} {msg} ({elapsed})")).with_message(doing);
    if !progress.is_hidden() {
        progress.enable_steady_tick(REDRAW);
    }
    progress.with_finish(ProgressFinish::AndClear)
}

pub(super) fn counting(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let progress = waiting(doing);
    count(&progress, total);
    progress
}

/// Makes it a bar if the total is known, and otherwise a count.
pub(super) fn count(progress: &ProgressBar, total: Option<u64>) {
    let Some(total) = total else { return progress.set_style(style("{spinner} {msg} {human_pos} ({elapsed})")) };
    progress.set_length(total);
    progress.set_style(style("{msg} {wide_bar} {human_pos}/{human_len} ({eta} left)"));
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are ours")
}
