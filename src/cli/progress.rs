//! A progress bar on standard error, which is drawn only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bar(length: u64, message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%");
    let bar = ProgressBar::new(length)
        .with_style(style.expect("a valid template"))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar
}
