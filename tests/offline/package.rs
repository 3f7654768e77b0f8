//! What is released: the crate's package, and the version in each place that names one.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use serde_json::Value;

use crate::support::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap();
    paths
        .map(|entry| entry.unwrap().path())
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[test]
fn the_package_holds_every_file_that_the_build_reads() {
    let listed = Command::new(env!("CARGO"))
        .args(["package", "--list", "--allow-dirty", "--offline"])
        .current_dir(repository())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&listed.stderr);
    assert!(listed.status.success(), "{errors}");
    let packaged: BTreeSet<_> = String::from_utf8_lossy(&listed.stdout)
        .lines()
        .filter_map(|file| repository().join(file).canonicalize().ok())
        .collect();

    let include = Regex::new(r#"include_(?:str|bytes)!\(\s*"([^"]+)""#).unwrap();
    let mut needed = vec![repository().join("Cargo.lock")];
    for file in files_below(&repository().join("src")) {
        if file.extension().is_some_and(|extension| extension == "rs") {
            let code = fs::read_to_string(&file).unwrap();
            let included = include.captures_iter(&code);
            needed.extend(included.map(|found| file.with_file_name(&found[1])));
        }
        needed.push(file);
    }
    needed.retain(|file| !packaged.contains(&file.canonicalize().unwrap()));
    assert_eq!(needed, [] as [PathBuf; 0], "these are not packaged");
}

/// The chart's `appVersion` is the image's default tag. A node keeps the image that it has for a
/// tag, so an upgrade under the old number would run the old operator.
#[test]
fn the_chart_and_the_changelog_have_the_version_of_the_crate() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let chart: Value = serde_yaml::from_str(&read("charts/unstarve/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [VERSION; 2]);
    assert!(read("CHANGELOG.md").contains(&format!("\n## {VERSION}\n")));
}
