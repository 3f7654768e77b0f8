//! Evaluates a runtime's PromQL on one pod's pages, so that one preset serves both sources.

use std::collections::BTreeMap;

use promql_parser::label::Matcher;
use promql_parser::parser::{self, Expr, VectorSelector, token};

use super::history::{Counters, LabelsHash};
use crate::metrics::direct::page::Series;
use crate::metrics::promql;
use crate::policy::Seconds;

/// The part of PromQL that presets may use.
pub enum Expression {
    Number(f64),
    Instant(Selector),
    /// A rate over the given span, or else over the last few seconds.
    Rate(Selector, Option<Seconds>),
    /// An aggregation over all series. It needs no grouping, since they all belong to one pod.
    Aggregate(fn(f64, f64) -> f64, Box<Self>),
    /// An operator between series with equal labels. A result of `None` drops the series.
    Combine(fn(f64, f64) -> Option<f64>, Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Unless(Box<[Self; 2]>),
}

pub struct Selector {
    name: String,
    matchers: Vec<Matcher>,
}

pub struct Pages<'a> {
    pub newest: &'a [Series<'a>],
    /// The page from which short rates are measured, and its age in seconds.
    pub recent: Option<(&'a Counters, Seconds)>,
    /// The page from which rates with a span of their own are measured, and its age in seconds.
    pub oldest: Option<(&'a Counters, Seconds)>,
}

/// The value of each series.
type Vector = BTreeMap<LabelsHash, f64>;

impl Expression {
    pub fn parse(template: &str) -> Result<Self, String> {
        // Every series of the page is the pod's, whatever its labels claim.
        let variables = [("scope", ""), ("by", ""), ("range", "1m")];
        Self::of(&parser::parse(&promql::substitute(template, &variables))?)
    }

    fn of(expr: &Expr) -> Result<Self, String> {
        let pair = |left: &Expr, right: &Expr| {
            Ok::<_, String>(Box::new([Self::of(left)?, Self::of(right)?]))
        };
        let unsupported = || Err(format!("direct reading cannot evaluate {expr}"));
        Ok(match expr {
            Expr::NumberLiteral(number) => Self::Number(number.val),
            Expr::Paren(inner) => Self::of(&inner.expr)?,
            Expr::VectorSelector(selector) => Self::Instant(selector.into()),
            Expr::Aggregate(aggregate) if aggregate.modifier.is_none() => {
                let merge = match aggregate.op.id() {
                    token::T_SUM => |a, b| a + b,
                    token::T_MAX => f64::max,
                    token::T_MIN => f64::min,
                    _ => return unsupported(),
                };
                Self::Aggregate(merge, Box::new(Self::of(&aggregate.expr)?))
            }
            Expr::Call(call) => {
                let arguments: Vec<&Expr> = call.args.args.iter().map(Box::as_ref).collect();
                match (call.func.name, &arguments[..]) {
                    (name @ ("rate" | "irate"), [Expr::MatrixSelector(range)]) => {
                        let span = (name == "rate").then_some(range.range.as_secs_f64());
                        Self::Rate((&range.vs).into(), span)
                    }
                    ("clamp_min", [value, least]) => {
                        Self::Combine(|a, b| Some(if a < b { b } else { a }), pair(value, least)?)
                    }
                    ("clamp_max", [value, most]) => {
                        Self::Combine(|a, b| Some(if a > b { b } else { a }), pair(value, most)?)
                    }
                    _ => return unsupported(),
                }
            }
            Expr::Binary(binary) => {
                let modifier = binary.modifier.as_ref();
                if modifier
                    .is_some_and(|modifier| modifier.matching.is_some() || modifier.return_bool)
                {
                    return unsupported();
                }
                let sides = pair(&binary.lhs, &binary.rhs)?;
                let combine: fn(f64, f64) -> Option<f64> = match binary.op.id() {
                    token::T_LOR => return Ok(Self::Or(sides)),
                    token::T_LUNLESS => return Ok(Self::Unless(sides)),
                    token::T_LAND => |a, _| Some(a),
                    token::T_ADD => |a, b| Some(a + b),
                    token::T_SUB => |a, b| Some(a - b),
                    token::T_MUL => |a, b| Some(a * b),
                    token::T_DIV => |a, b| Some(a / b),
                    token::T_POW => |a, b| Some(a.powf(b)),
                    _ if matches!(sides[0], Self::Number(_)) => return unsupported(),
                    token::T_GTR => |a, b| (a > b).then_some(a),
                    token::T_GTE => |a, b| (a >= b).then_some(a),
                    token::T_LSS => |a, b| (a < b).then_some(a),
                    token::T_LTE => |a, b| (a <= b).then_some(a),
                    token::T_EQLC => |a, b| (a == b).then_some(a),
                    token::T_NEQ => |a, b| (a != b).then_some(a),
                    _ => return unsupported(),
                };
                Self::Combine(combine, sides)
            }
            _ => return unsupported(),
        })
    }

    /// Each metric that the expression reads, with the span of its rate if it has one.
    pub fn metrics(&self) -> Vec<(&str, Option<Seconds>)> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Instant(selector) => vec![(&selector.name, None)],
            Self::Rate(selector, span) => vec![(&selector.name, *span)],
            Self::Aggregate(_, inner) => inner.metrics(),
            Self::Combine(_, sides) | Self::Or(sides) | Self::Unless(sides) => {
                sides.iter().flat_map(Self::metrics).collect()
            }
        }
    }

    /// Whether the expression takes the rate of this metric.
    pub fn has_rate_of(&self, metric: &str) -> bool {
        match self {
            Self::Number(_) | Self::Instant(_) => false,
            Self::Rate(selector, _) => selector.name == metric,
            Self::Aggregate(_, inner) => inner.has_rate_of(metric),
            Self::Combine(_, sides) | Self::Or(sides) | Self::Unless(sides) => {
                sides.iter().any(|side| side.has_rate_of(metric))
            }
        }
    }

    pub fn value(&self, pages: &Pages) -> Option<f64> {
        self.vector(pages).into_values().next()
    }

    fn vector(&self, pages: &Pages) -> Vector {
        match self {
            Self::Number(number) => [(LabelsHash::default(), *number)].into(),
            Self::Instant(selector) => selector.select(pages.newest),
            Self::Rate(selector, span) => {
                let Some((earlier, span)) = span.and(pages.oldest).or(pages.recent) else {
                    return Vector::new();
                };
                let mut rates = selector.select(pages.newest);
                for (labels, value) in &mut rates {
                    // A counter that is new or was reset has started from zero.
                    let before = earlier
                        .get(&selector.name, *labels)
                        .filter(|before| before <= value);
                    *value = (*value - before.unwrap_or(0.0)) / span;
                }
                rates
            }
            Self::Aggregate(merge, inner) => {
                let merged = inner.vector(pages).into_values().reduce(merge);
                merged
                    .map(|value| (LabelsHash::default(), value))
                    .into_iter()
                    .collect()
            }
            Self::Combine(combine, sides) => {
                let [left, right] = sides.each_ref().map(|side| side.vector(pages));
                let value = |side: &Self, vector: &Vector, labels| match side {
                    Self::Number(number) => Some(*number),
                    _ => vector.get(labels).copied(),
                };
                let series = match sides[0] {
                    Self::Number(_) => &right,
                    _ => &left,
                };
                let combined = series.keys().filter_map(|labels| {
                    let left = value(&sides[0], &left, labels)?;
                    let combined = combine(left, value(&sides[1], &right, labels)?)?;
                    Some((*labels, combined))
                });
                combined.collect()
            }
            Self::Or(sides) => {
                let [left, mut all] = sides.each_ref().map(|side| side.vector(pages));
                all.extend(left);
                all
            }
            Self::Unless(sides) => {
                let [mut left, right] = sides.each_ref().map(|side| side.vector(pages));
                left.retain(|labels, _| !right.contains_key(labels));
                left
            }
        }
    }
}

impl From<&VectorSelector> for Selector {
    fn from(selector: &VectorSelector) -> Self {
        Self {
            name: selector.name.clone().unwrap_or_default(),
            matchers: selector.matchers.matchers.clone(),
        }
    }
}

impl Selector {
    /// If a series is repeated, as dotnet-monitor's are, its last value is the newest and is used.
    fn select(&self, page: &[Series]) -> Vector {
        let fits = |series: &&Series| {
            series.name == self.name
                && (self.matchers.iter())
                    .all(|matcher| matcher.is_match(series.label(&matcher.name)))
        };
        let entry = |series: &Series| (LabelsHash::of(series), series.value);
        page.iter().filter(fits).map(entry).collect()
    }
}
