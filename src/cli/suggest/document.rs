//! YAML with comments, in which text from the cluster stays text.

use std::fmt::Display;

const WIDTH: usize = 100;
/// What YAML 1.1, and so kubectl, reads as something other than a string.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

#[derive(Default)]
pub struct Document(pub String);

impl Document {
    pub fn line(&mut self, depth: usize, line: impl Display) {
        self.0 += &format!("{:indent$}{line}\n", "", indent = 2 * depth);
    }

    /// YAML has more line breaks than `\n`, and refuses some characters, so only ASCII gets through.
    pub fn comment(&mut self, depth: usize, text: &str) {
        let mut line = String::from("#");
        for word in text.split_whitespace() {
            if line.len() > 1 && 2 * depth + line.len() + word.len() >= WIDTH {
                self.line(depth, std::mem::replace(&mut line, "#".into()));
            }
            line.push(' ');
            line.extend(
                word.chars()
                    .map(|c| if c.is_ascii_graphic() { c } else { '?' }),
            );
        }
        self.line(depth, line);
    }
}

pub fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        && !KEYWORDS.contains(&text.to_lowercase().as_str());
    match is_plain {
        true => text.into(),
        false => serde_json::Value::from(text).to_string(),
    }
}
