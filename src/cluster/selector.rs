//! Label selectors in the text form that the scale subresource uses.

use std::sync::LazyLock;

use kube::core::{Expression, Selector};
use regex::Regex;

/// Parses text such as `app=orders,tier in (web,api),!canary`. Returns `None` if it is empty or
/// malformed.
pub fn parse(text: &str) -> Option<Selector> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let key = "[A-Za-z0-9_./-]+";
        let pattern = format!(
            "^ *(!?) *({key}) *(?:(==?|!=) *([A-Za-z0-9_.-]*)|(in|notin) *[(]([^)]*)[)])? *(?:,|$)"
        );
        Regex::new(&pattern).expect("a valid pattern")
    });
    let mut expressions = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let term = TERM.captures(rest)?;
        let part = |index| term.get(index).map_or("", |part| part.as_str());
        let key = part(2).to_owned();
        let set = || part(6).split(',').map(|v| v.trim().to_owned()).collect();
        expressions.push(match (part(1), part(3), part(5)) {
            ("!", "", "") => Expression::DoesNotExist(key),
            ("!", _, _) => return None,
            (_, "=" | "==", _) => Expression::Equal(key, part(4).to_owned()),
            (_, "!=", _) => Expression::NotEqual(key, part(4).to_owned()),
            (_, _, "in") => Expression::In(key, set()),
            (_, _, "notin") => Expression::NotIn(key, set()),
            _ => Expression::Exists(key),
        });
        rest = &rest[part(0).len()..];
    }
    (!expressions.is_empty()).then(|| expressions.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn selectors_are_read_as_the_api_server_writes_them() {
        let labels = [("app", "orders"), ("example.com/tier", "web")];
        let labels = labels
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        for (text, matches) in [
            ("app=orders", true),
            ("app==orders,example.com/tier in (api,web),!canary", true),
            ("app, app != cart , track notin (canary)", true),
            ("app=order", false),
            ("app=orders,canary", false),
            ("example.com/tier notin (api, web)", false),
        ] {
            assert_eq!(parse(text).unwrap().matches(&labels), matches, "{text}");
        }
        for text in ["", ",", "app in (a", "!app=orders", "app>1", "<none>"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
