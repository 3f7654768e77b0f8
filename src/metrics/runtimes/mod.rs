//! The data files that say which metrics to read for each runtime.

mod family;

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::policy::Runtime;
pub use family::{Column, MetricFamily};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimePreset {
    /// What to turn on when no family is found.
    pub enable: String,
    /// Each pod is read from the first family that it exports.
    pub families: Vec<MetricFamily>,
    /// For an exporter that answers scrapes while the application does not.
    pub liveness: Option<MetricFamily>,
    pub page: RuntimePage,
    /// For the queue probe, where the usual missing path would be answered without the pool.
    pub probe_path: Option<String>,
}

/// Where its metrics usually are, for direct reading.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimePage {
    pub path: String,
    pub query: Option<String>,
    /// Why the page must be left alone.
    pub not_read: Option<String>,
}

pub static CONTAINER: LazyLock<MetricFamily> =
    LazyLock::new(|| parse(include_str!("container.yaml")));
pub static SCRAPE: LazyLock<MetricFamily> = LazyLock::new(|| parse(include_str!("scrape.yaml")));

/// Parses a file once, when it is first needed.
macro_rules! preset {
    ($file:literal) => {{
        static PRESET: LazyLock<RuntimePreset> = LazyLock::new(|| parse(include_str!($file)));
        &PRESET
    }};
}

pub fn runtime(runtime: Runtime) -> &'static RuntimePreset {
    match runtime {
        Runtime::DotNet => preset!("dotnet.yaml"),
        Runtime::DotNetFramework => preset!("dotnet-framework.yaml"),
        Runtime::Tomcat => preset!("tomcat.yaml"),
        Runtime::Jetty => preset!("jetty.yaml"),
        Runtime::Puma => preset!("puma.yaml"),
        Runtime::PhpFpm => preset!("php-fpm.yaml"),
        Runtime::Gunicorn => preset!("gunicorn.yaml"),
        Runtime::Node => preset!("node.yaml"),
    }
}

fn parse<T: DeserializeOwned>(file: &str) -> T {
    serde_yaml::from_str(file).expect("a valid preset")
}
