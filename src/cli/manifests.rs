//! Policies in the files that `-f` names.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::bail;
use kube::Resource;
use serde_json::Value;

use super::listing::Fields;
use crate::io::yaml::{self, Yaml};
use crate::policy::{self, StarvationPolicy};

/// The objects in a set of files.
#[derive(Default)]
pub struct Manifests {
    /// Everything that is meant to be a policy, valid or not.
    pub policies: Vec<Manifest>,
    /// The objects of other kinds.
    pub others: Vec<Value>,
    pub unreadable: Vec<Unreadable>,
}

pub struct Manifest {
    pub file: String,
    pub object: Value,
}

#[derive(Debug, serde::Serialize, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct Unreadable {
    pub file: String,
    pub cause: String,
}

impl Manifests {
    /// Each path is a file, a folder of YAML and JSON files, or `-` for standard input.
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut manifests = Self::default();
        for path in paths {
            manifests.add_path(path);
        }
        manifests
    }

    fn add_path(&mut self, path: &Path) {
        let mut file = path.display().to_string();
        let outcome = if path == "-" {
            file = "stdin".into();
            self.add_documents(&file, Yaml::read(io::stdin()))
        } else if path.is_dir() {
            manifests_in(path).map(|paths| paths.iter().for_each(|path| self.add_path(path)))
        } else {
            self.add_documents(&file, Yaml::open(path))
        };
        if let Err(error) = outcome {
            let cause = format!("{error:#}");
            self.unreadable.push(Unreadable { file, cause });
        }
    }

    fn add_documents(&mut self, file: &str, yaml: Result<Yaml, yaml::Error>) -> anyhow::Result<()> {
        for (index, document) in yaml?.manifests()?.into_iter().enumerate() {
            if !document.is_object() {
                bail!(
                    "document {} is not a Kubernetes object: it needs lines such as `kind: ...`, with an ordinary space after each colon",
                    index + 1
                );
            }
            self.add_object(file, document);
        }
        Ok(())
    }

    fn add_object(&mut self, file: &str, mut object: Value) {
        let kind = object["kind"].as_str().unwrap_or_default();
        let group = object["apiVersion"]
            .as_str()
            .and_then(|version| version.split('/').next());
        // The kind or the group is enough, so that a policy with a typing error in the other is
        // reported and not skipped.
        let is_policy = kind.eq_ignore_ascii_case(&StarvationPolicy::kind(&()))
            || group == Some(&StarvationPolicy::group(&()));
        if kind.ends_with("List")
            && let Some(Value::Array(items)) = object.get_mut("items")
        {
            for item in items.drain(..) {
                self.add_object(file, item);
            }
        } else if is_policy {
            let file = file.into();
            self.policies.push(Manifest { file, object });
        } else {
            self.others.push(object);
        }
    }
}

fn manifests_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let extension = path.extension().unwrap_or_default();
        if path.is_file()
            && ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension == *known)
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

impl Manifest {
    /// Gives `NAMESPACE/NAME`, or the name alone if the manifest states no namespace.
    pub fn full_name(&self) -> String {
        match self.object.namespace() {
            "" => self.object.name().into(),
            namespace => format!("{namespace}/{}", self.object.name()),
        }
    }

    /// The manifest's namespace, or `default` if the manifest states none.
    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        match self.object.namespace() {
            "" => default,
            namespace => namespace,
        }
    }

    /// Validates the policy as the API server would.
    pub fn admit(&self) -> anyhow::Result<StarvationPolicy> {
        policy::admit(self.object.clone()).or_else(|faults| {
            let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
            bail!("{} holds an invalid policy:{faults}", self.file)
        })
    }
}

impl Manifests {
    /// Gives the only policy, or the only policy with the name `NAME` or `NAMESPACE/NAME`. If a
    /// named policy is found, unreadable files and faults in other policies are ignored.
    pub fn one_policy(&self, name: Option<&str>) -> anyhow::Result<StarvationPolicy> {
        let is_named = |manifest: &&Manifest| {
            name.is_none_or(|name| manifest.object.name() == name || manifest.full_name() == name)
        };
        let chosen: Vec<_> = self.policies.iter().filter(is_named).collect();
        let names = Vec::from_iter(self.policies.iter().map(Manifest::full_name)).join(", ");
        match (&chosen[..], self.unreadable.first()) {
            ([only], unreadable) if name.is_some() || unreadable.is_none() => only.admit(),
            (_, Some(unreadable)) => bail!("{unreadable}"),
            _ if self.policies.is_empty() => bail!("found no StarvationPolicy"),
            ([], _) => bail!("no policy has that name; found {names}"),
            _ => bail!("found several policies; choose one with --policy: {names}"),
        }
    }
}
