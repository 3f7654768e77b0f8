//! Images that only some tests need, and so load themselves.

use std::collections::BTreeSet;
use std::process::Command;

use tokio::sync::Mutex;

use super::{output, repository};

/// Loads an image into the cluster, once. `name` is the arguments of `tests/lab/archive`.
pub async fn load_image(name: &[&str]) {
    static LOADED: Mutex<BTreeSet<String>> = Mutex::const_new(BTreeSet::new());
    let mut loaded = LOADED.lock().await;
    if !loaded.contains(&name.join(" ")) {
        let archive = lab_script("archive", name).await;
        lab_script("image", &["import", archive.trim()]).await;
        loaded.insert(name.join(" "));
    }
}

async fn lab_script(name: &str, args: &[&str]) -> String {
    let mut script = Command::new(repository().join("tests/lab").join(name));
    let printed = output(script.args(args), "").await;
    printed.unwrap_or_else(|error| panic!("tests/lab/{name}: {error}"))
}
