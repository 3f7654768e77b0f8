//! Writes YAML with comments. Text from the cluster is escaped, so that it cannot change the
//! document's structure.

use std::fmt::Display;

const WIDTH: usize = 100;
/// The words that YAML 1.1, and therefore kubectl, reads as something other than a string.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

#[derive(Default)]
pub struct Document(pub String);

impl Document {
    pub fn line(&mut self, depth: usize, line: impl Display) {
        self.0 += &format!("{:indent$}{line}\n", "", indent = 2 * depth);
    }

    /// Writes a wrapped comment. Only printable ASCII is kept, because YAML has more line breaks
    /// than `\n` and refuses some characters.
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

/// Writes a YAML string, in quotes unless it is safe without them.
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::io::yaml::Yaml;

    #[test]
    fn text_from_the_cluster_stays_text() {
        let hostile = "a\nmode: Enforce\r---\u{85}b: c\u{2028}d: e\u{1b}[0m\u{feff}";
        for name in [
            "123",
            "1e3",
            "no",
            "Y",
            "null",
            "0x1f",
            "2026-01-01",
            "a: b",
            "a#b",
            "orders.v2",
        ] {
            let mut document = Document::default();
            document.comment(0, hostile);
            document.line(0, format!("name: {}", string(name)));
            assert!(document.0.is_ascii() && !document.0.contains(['\r', '\u{1b}']));
            let read = Yaml::read(document.0.as_bytes())
                .unwrap()
                .manifests()
                .unwrap();
            assert_eq!(read, [json!({"name": name})]);
        }
    }
}
