//! Only `src/runtimes` tells one runtime from another, so that a new runtime needs no other change.

use std::{fs, path::Path};

use regex::Regex;

use crate::support::repository;

/// Matches a variant of `Runtime`, and an import of its variants.
const VARIANT: &str = r"\bRuntime::[A-Z{*]";

/// The files that name a variant outside their tests. Folders named `runtimes` are not searched.
fn files_naming_a_variant(path: &Path, variant: &Regex) -> Vec<String> {
    let name = path.file_name().unwrap().to_string_lossy();
    if name == "runtimes" || name.contains("tests") {
        return Vec::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        let search = |entry: fs::DirEntry| files_naming_a_variant(&entry.path(), variant);
        return entries.map(Result::unwrap).flat_map(search).collect();
    }
    let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    Vec::from_iter(variant.is_match(code).then(|| path.display().to_string()))
}

#[test]
fn no_code_outside_the_runtimes_folder_names_a_runtime() {
    let variant = Regex::new(VARIANT).unwrap();
    let found = files_naming_a_variant(&repository().join("src"), &variant);
    assert_eq!(found, [""; 0]);
}

#[test]
fn a_variant_is_found_in_code_and_not_in_tests() {
    let variant = Regex::new(VARIANT).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (code, is_found) in [
        ("runtime == Runtime::Node", true),
        ("use crate::policy::Runtime::{self, *};", true),
        ("tokio::runtime::Runtime::new()", false),
        ("#[cfg(test)]\nmod tests { Runtime::Node }", false),
    ] {
        let file = folder.path().join("code.rs");
        fs::write(&file, code).unwrap();
        let found = files_naming_a_variant(&file, &variant);
        assert_eq!(!found.is_empty(), is_found, "{code}");
    }
}
