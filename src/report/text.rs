//! Colours, wrapping and escaping for text on a terminal.

use anstyle::{AnsiColor, Style};

use crate::policy::Verdict;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub(super) const WIDTH: usize = 80;

pub(super) fn verdict_style(verdict: Verdict) -> Style {
    use Verdict::*;
    let colour = match verdict {
        Healthy => AnsiColor::Green,
        Starving | CpuBound | MemoryBound | NodeBound | StuckPod => AnsiColor::Red,
        Slow | Shedding => AnsiColor::Yellow,
        DependencyBound => AnsiColor::Magenta,
        Unknown => AnsiColor::BrightBlack,
    };
    colour.on_default()
}

/// Breaks `text` into lines that start at the column `indent`. The caller indents the first line.
pub(super) fn wrap(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split_whitespace() {
        match lines.last_mut() {
            Some(line) if indent + line.chars().count() + word.chars().count() < WIDTH => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.into()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}

/// Replaces control characters, so that text from a file or a server cannot break the layout or
/// send commands to the terminal.
pub fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, " ")
}
