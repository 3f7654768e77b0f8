//! Outside its own folder, a provider is named only by the registry and by the CRD's enum.

use std::{fs, path::Path};

use regex::Regex;

use crate::support::repository;

const REGISTRY: &str = "ingress/mod.rs";
const CRD_ENUM: &str = "policy/providers.rs";

/// Names of well-known sidecars' containers and ports, which are told from the application's own
/// whatever the policy's provider is.
const SIDECAR_NAMES: [&str; 4] = [
    r#""istio-proxy""#,
    r#""envoy""#,
    r#""envoy-sidecar""#,
    r#""http-envoy-prom""#,
];

/// The words in the providers' folder names that name nothing else, such as `nginx`.
fn provider_words(source: &Path) -> Regex {
    let mut words = Vec::new();
    for entry in fs::read_dir(source.join("ingress")).unwrap() {
        let folder = entry.unwrap().path();
        if is_provider_folder(&folder) {
            let name = folder.file_name().unwrap().to_str().unwrap();
            words.extend(name.split('_').map(String::from));
        }
    }
    words.retain(|word| !["ingress", "gateway"].contains(&word.as_str()));
    Regex::new(&format!("(?i){}", words.join("|"))).unwrap()
}

fn is_provider_folder(path: &Path) -> bool {
    path.join("series.yaml").exists()
}

/// The lines of code under `path` that name a provider. Comments and tests may name any.
fn offending_lines(path: &Path, words: &Regex) -> Vec<String> {
    let is_test = path
        .file_stem()
        .unwrap()
        .to_str()
        .unwrap()
        .ends_with("tests");
    if is_test || is_provider_folder(path) || path.ends_with(REGISTRY) || path.ends_with(CRD_ENUM) {
        return Vec::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries
            .flat_map(|entry| offending_lines(&entry.unwrap().path(), words))
            .collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let names_provider = |line: &&str| {
        let without_sidecars =
            (SIDECAR_NAMES.iter()).fold(line.to_string(), |line, name| line.replace(name, ""));
        !line.starts_with("//") && words.is_match(&without_sidecars)
    };
    let lines = code.lines().map(str::trim).filter(names_provider);
    lines
        .map(|line| format!("{}: {line}", path.display()))
        .collect()
}

#[test]
fn only_the_registry_and_the_crd_name_a_provider() {
    let source = repository().join("src");
    assert_eq!(offending_lines(&source, &provider_words(&source)), [""; 0]);
}

#[test]
fn a_test_for_a_providers_name_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("suggest.rs");
    let code = "// Traefik may be named here.\nprovider == ProviderName::IngressNginx";
    fs::write(&file, code).unwrap();
    let found = offending_lines(&file, &provider_words(&repository().join("src")));
    assert!(
        matches!(&found[..], [line] if line.ends_with("IngressNginx")),
        "{found:?}"
    );
}
