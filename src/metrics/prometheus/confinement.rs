//! Keeps a policy's own PromQL to the series of the policy's namespace.
//!
//! The query is parsed, each selector gets the matchers, and the tree is printed again. So the
//! source never sees text that was not understood here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use promql_parser::label::{MatchOp, Matcher};
use promql_parser::parser::{self, Expr, VectorSelector};
use regex::{Captures, Regex};

use super::pods::Naming;
use super::server::{QueryError, SourceConfig, shorten};
use crate::metrics::promql;

/// Bounds the depth of the tree, which is walked by recursion.
const MOST_OPERATIONS: usize = 256;

/// A query that is ready to be sent.
pub struct Query {
    pub text: String,
    /// The query's selectors, each once and without its range or offset.
    pub selectors: Vec<String>,
}

impl Query {
    pub fn as_written(text: String) -> Self {
        let selectors = promql::reads(&text).selectors.into_iter();
        let selectors = selectors.map(String::from).collect();
        Self { text, selectors }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Confinement {
    namespace_label: String,
    namespace: String,
    /// The `matchers` of the source's configuration.
    matchers: BTreeMap<String, String>,
}

impl Confinement {
    /// `None` if the admin lets `namespace` query freely.
    pub fn of(source: &SourceConfig, namespace: &str) -> Option<Self> {
        let mut unconfined = source.unconfined_namespaces.iter();
        (!unconfined.any(|name| name == namespace)).then(|| Self {
            namespace_label: source.labels.namespace.clone(),
            namespace: namespace.into(),
            matchers: source.matchers.clone(),
        })
    }

    pub fn apply(&self, query: &str) -> Result<Query, QueryError> {
        let mut strings = Strings::default();
        let mut tree = parse(&strings.take_from(query))
            .map_err(|cause| QueryError::query(shorten(&strings.put_back(&cause))))?;
        let mut found = Vec::new();
        find_selectors(&mut tree, &mut found)?;
        let mut selectors = Vec::new();
        for selector in found {
            let matchers = &mut selector.matchers;
            match matchers.or_matchers.as_mut_slice() {
                [] => self.narrow(&mut matchers.matchers, &mut strings),
                alternatives => {
                    for alternative in alternatives {
                        self.narrow(alternative, &mut strings);
                    }
                }
            }
            let plain = VectorSelector::new(selector.name.clone(), selector.matchers.clone());
            let plain = strings.put_back(&plain.to_string());
            if !selectors.contains(&plain) {
                selectors.push(plain);
            }
        }
        let text = strings.put_back(&tree.to_string());
        Ok(Query { text, selectors })
    }

    fn narrow(&self, matchers: &mut Vec<Matcher>, strings: &mut Strings) {
        let own = strings.placeholder_for_value(&self.namespace);
        let is_own = |label: &str| Matcher::new(MatchOp::Equal, label, &own);
        let mut required = vec![is_own(&self.namespace_label)];
        // As for the presets, another usual label may name the namespace if the source's own is absent.
        if !matchers.contains(&required[0])
            && Naming::usual_namespace_labels().any(|label| matchers.contains(&is_own(label)))
        {
            // The parser prints a matcher's value, and never uses the compiled regex that it
            // requires.
            static UNUSED: LazyLock<Regex> =
                LazyLock::new(|| Regex::new("").expect("a valid regex"));
            let own_or_absent = format!("{}|", promql::any_of([self.namespace.as_str()]));
            required[0].op = MatchOp::Re(UNUSED.clone());
            required[0].value = strings.placeholder_for_value(&own_or_absent);
        }
        for (label, value) in &self.matchers {
            let value = strings.placeholder_for_value(value);
            required.push(Matcher::new(MatchOp::Equal, label, &value));
        }
        required.retain(|matcher| !matchers.contains(matcher));
        matchers.extend(required);
    }
}

fn parse(query: &str) -> Result<Expr, String> {
    static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[-+*/%^<>(\[]|[=!]=|(?i:and|or|unless|atan2)(?-u:\b)").expect("a valid regex")
    });
    if OPERATION.find_iter(query).count() > MOST_OPERATIONS {
        return Err(format!(
            "the query has more than {MOST_OPERATIONS} operators and brackets"
        ));
    }
    parser::parse(query).map_err(|cause| format!("parse error: {cause}"))
}

/// Collects every selector. The parser's own visitor would skip an aggregation's parameter, which
/// can hold a selector too.
fn find_selectors<'a>(
    expression: &'a mut Expr,
    found: &mut Vec<&'a mut VectorSelector>,
) -> Result<(), QueryError> {
    let refusal = |what: &str| {
        QueryError::query(format!(
            "{what} can read other namespaces' series, so it needs the source's unconfinedNamespaces"
        ))
    };
    let mut parts: Vec<&mut Box<Expr>> = Vec::new();
    match expression {
        Expr::VectorSelector(selector) => found.push(selector),
        Expr::MatrixSelector(range) => found.push(&mut range.vs),
        Expr::NumberLiteral(_) | Expr::StringLiteral(_) => {}
        Expr::Aggregate(aggregate) => {
            parts.push(&mut aggregate.expr);
            parts.extend(&mut aggregate.param);
        }
        Expr::Binary(binary) => parts.extend([&mut binary.lhs, &mut binary.rhs]),
        Expr::Unary(unary) => parts.push(&mut unary.expr),
        Expr::Paren(parentheses) => parts.push(&mut parentheses.expr),
        Expr::Subquery(subquery) => parts.push(&mut subquery.expr),
        Expr::Call(call) if call.func.name == "info" => return Err(refusal("info()")),
        Expr::Call(call) => parts.extend(&mut call.args.args),
        Expr::Extension(_) => return Err(refusal("an extension of PromQL")),
    }
    for part in parts {
        find_selectors(part, found)?;
    }
    Ok(())
}

/// A query's string literals, with their quotes. The parser gets placeholders for them, because it
/// would compile each regex. A tenant could make that costly, and its syntax differs from the
/// source's.
#[derive(Default)]
struct Strings(Vec<String>);

impl Strings {
    /// Returns the query with placeholders for its strings, and without its comments.
    fn take_from(&mut self, query: &str) -> String {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let quoted = r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#;
            Regex::new(&format!(r"#[^\r\n]*|`(?<raw>[^`]*)`|(?<quoted>{quoted})"))
                .expect("a valid regex")
        });
        let replace = |token: &Captures| match (token.name("raw"), token.name("quoted")) {
            // Back ends differ on where a raw string with a backslash ends.
            (Some(raw), _) => format!("\"{}\"", self.placeholder_for_value(raw.as_str())),
            (_, Some(quoted)) => format!("\"{}\"", self.placeholder(quoted.as_str().into())),
            _ => " ".to_owned(),
        };
        TOKEN.replace_all(query, replace).into_owned()
    }

    fn placeholder_for_value(&mut self, value: &str) -> String {
        self.placeholder(format!("\"{}\"", promql::string(value)))
    }

    /// Equal literals share a placeholder, so matchers can still be compared.
    fn placeholder(&mut self, literal: String) -> String {
        let known = self.0.iter().position(|other| *other == literal);
        let index = known.unwrap_or_else(|| {
            self.0.push(literal);
            self.0.len() - 1
        });
        format!("#{index}#")
    }

    fn put_back(&self, text: &str) -> String {
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r##""?#([0-9]+)#"?"##).expect("a valid regex"));
        let literal = |found: &Captures| {
            let known = found[1]
                .parse()
                .ok()
                .and_then(|index: usize| self.0.get(index));
            known.cloned().unwrap_or_default()
        };
        PLACEHOLDER.replace_all(text, literal).into_owned()
    }
}

/// Removes label values from an error, because they may belong to another tenant. A source quotes
/// series when, for example, both sides of an operator have several.
pub fn without_label_values(error: QueryError) -> QueryError {
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"="(?:[^"\\]|\\.)*"?"#).expect("a valid regex"));
    match error {
        QueryError::Query(message) => QueryError::query(VALUE.replace_all(&message, "")),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confine(query: &str) -> Result<Query, QueryError> {
        let confinement = Confinement::of(&SourceConfig::default(), "shop");
        confinement.unwrap().apply(query)
    }

    #[test]
    fn every_selector_gets_the_namespace_and_strings_stay_as_written() {
        for (query, wanted) in [
            (r#"a{namespace="shop"}"#, r#"a{namespace="shop"}"#),
            ("a offset 5m # b", r#"a{namespace="shop"} offset 5m"#),
            (r#"a{b=~'\\Q#0#"'}"#, r#"a{b=~'\\Q#0#"',namespace="shop"}"#),
            (r"a{b=`\`}", r#"a{b="\\",namespace="shop"}"#),
            (
                r#"a{b="1" or b="2"}"#,
                r#"a{b="1", namespace="shop" or b="2", namespace="shop"}"#,
            ),
            (
                r#"sum by ("k8s.pod") (a{"k8s.pod"="x"})"#,
                r#"sum by ("k8s.pod") (a{"k8s.pod"="x",namespace="shop"})"#,
            ),
        ] {
            assert_eq!(confine(query).unwrap().text, wanted);
        }
        let disguised = confine(r#"sum by ("x) secret #") (rate(a[1m] offset 1m))"#).unwrap();
        assert_eq!(disguised.selectors, [r#"a{namespace="shop"}"#]);
    }

    #[test]
    fn what_cannot_be_confined_is_refused() {
        let nested = |depth| format!("{}a{}", "abs(".repeat(depth), ")".repeat(depth));
        assert!(confine(&nested(MOST_OPERATIONS)).is_ok());
        for (query, cause) in [
            ("info(a)", "unconfinedNamespaces"),
            ("WITH (x = a) x", "parse error"),
            ("a{b=\"c\nd\"}", "parse error"),
            (&nested(MOST_OPERATIONS + 1), "operators and brackets"),
            (&("a or ".repeat(800) + "a"), "operators and brackets"),
        ] {
            let error = confine(query).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
