//! Writes PromQL in which users' text stays text, and finds the selectors in users' queries.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::policy::Seconds;

/// The label that tells apart the parts of a [`tagged`] query.
pub const TAG: &str = "unstarve_part";

/// Escapes text for use between quotes.
pub fn string(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' => escaped.push_str(r"\\"),
            '"' | '\'' | '`' | '\0'..' ' => _ = write!(escaped, r"\x{:02x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A regex that matches just these texts. For Kubernetes names it has no backslash, so it reads
/// the same in each of PromQL's kinds of quotes.
pub fn any_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let literal = |text| {
        regex::escape(text)
            .replace(r"\-", "-")
            .replace(r"\.", "[.]")
    };
    match texts.into_iter().map(literal).collect::<Vec<_>>() {
        // An empty regex would match every series that lacks the label.
        none if none.is_empty() => "a^".into(),
        one if one.len() == 1 => one.concat(),
        several => format!("({})", several.join("|")),
    }
}

pub fn regex_matcher(label: &str, regex: &str) -> String {
    format!("{}=~\"{}\"", self::label(label), string(regex))
}

pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
}

/// A name with dots needs quotes, which Prometheus reads from version 3.
pub fn label(name: &str) -> String {
    match name.contains('.') {
        true => format!("\"{}\"", string(name)),
        false => name.into(),
    }
}

/// An aggregation's `by`, with each label once.
pub fn by<'a>(labels: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::new();
    for name in labels.into_iter().map(label) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    format!("by ({})", names.join(", "))
}

/// Replaces `$name` and `${name}` in one pass, so that no value is taken for a variable. Unknown
/// names stay, since `$` also has a meaning in regexes and in `label_replace`.
pub fn substitute(template: &str, variables: &[(&str, &str)]) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$([a-z]+)|\$\{([a-z]+)\}").expect("a valid regex"));
    let value = |found: &Captures| {
        let (whole, [name]) = found.extract();
        let known = variables.iter().find(|(variable, _)| *variable == name);
        known.map_or(whole, |(_, value)| value).to_owned()
    };
    VARIABLE.replace_all(template, value).into_owned()
}

/// Joins expressions into one query, so that a single evaluation answers them all.
pub fn tagged(parts: impl IntoIterator<Item = (impl std::fmt::Display, String)>) -> String {
    let tag = |(name, part)| format!(r#"label_replace({part}, "{TAG}", "{name}", "", "")"#);
    parts.into_iter().map(tag).collect::<Vec<_>>().join(" or ")
}

/// The mean seconds between each series' samples: how far its newest sample moved during a span,
/// over how many samples arrived. The shorter span serves series that are too young for the other.
pub fn spacing(selector: &str) -> String {
    let over = |span: u32| {
        // Prometheus 2 includes a range's first instant, which belongs to the offset's sample.
        let range = span * 1000 - 1;
        format!(
            "(timestamp({selector}) - timestamp({selector} offset {span}s)) \
             / count_over_time({selector}[{range}ms])"
        )
    };
    format!("{} or {}", over(65), over(6))
}

/// The selectors and the longest range of a query.
#[derive(Debug, Default, PartialEq)]
pub struct Reads<'a> {
    pub selectors: Vec<&'a str>,
    pub longest_range: Seconds,
}

/// Finds the selectors and ranges of a valid query, without parsing the rest.
pub fn reads(query: &str) -> Reads<'_> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let text = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
        let name = "[a-zA-Z_:][a-zA-Z0-9_:]*";
        let matchers = format!(r#"\{{(?:{text}|[^}}"'`])*\}}"#);
        let grouping = r"(?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)";
        let aggregation = format!(r"{name}\s+(?i:by|without)\s*\([^)]*\)");
        let skipped =
            format!(r"#.*|{text}|[0-9][0-9a-zA-Z.]*|{grouping}|{aggregation}|{name}\s*\(");
        let selector = format!(r"(?:{name}\s*)?{matchers}|{name}");
        Regex::new(&format!(
            r"{skipped}|\[\s*(?<range>[0-9a-z]+)[^\]]*\]|(?<selector>{selector})"
        ))
        .expect("a valid regex")
    });
    const KEYWORDS: [&str; 10] = [
        "and",
        "or",
        "unless",
        "bool",
        "offset",
        "atan2",
        "inf",
        "nan",
        "group_left",
        "group_right",
    ];
    let mut reads = Reads::default();
    for token in TOKEN.captures_iter(query) {
        if let Some(Ok(range)) = token.name("range").map(|m| m.as_str().parse()) {
            let range: kube::core::Duration = range;
            let seconds = std::time::Duration::from(range).as_secs_f64();
            reads.longest_range = reads.longest_range.max(seconds);
        }
        if let Some(selector) = token.name("selector").map(|m| m.as_str())
            && !KEYWORDS.iter().any(|k| selector.eq_ignore_ascii_case(k))
            && !reads.selectors.contains(&selector)
        {
            reads.selectors.push(selector);
        }
    }
    reads
}
