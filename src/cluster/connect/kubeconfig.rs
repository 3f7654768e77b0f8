//! The kubeconfig format, and how several files merge. No type here is `Debug`, as they hold secrets.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::io::yaml::Yaml;

/// Merged files. The first to name an entry, or a current context, wins.
#[derive(Default)]
pub struct Kubeconfig {
    pub current_context: Option<String>,
    pub contexts: BTreeMap<String, Context>,
    pub clusters: BTreeMap<String, Cluster>,
    pub users: BTreeMap<String, User>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Document {
    #[serde(deserialize_with = "filled")]
    current_context: Option<String>,
    contexts: Option<Vec<Entry>>,
    clusters: Option<Vec<Entry>>,
    users: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    context: Option<Context>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Option<String>,
    pub user: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    #[serde(deserialize_with = "filled")]
    pub server: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub proxy_url: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    #[serde(deserialize_with = "filled")]
    pub certificate_authority: Option<PathBuf>,
    #[serde(deserialize_with = "filled")]
    pub certificate_authority_data: Option<String>,
    pub extensions: Option<Vec<Extension>>,
}

#[derive(Deserialize)]
pub struct Extension {
    pub name: Option<String>,
    pub extension: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    #[serde(skip)]
    pub name: String,
    /// The file that defines this user.
    #[serde(skip)]
    pub file: PathBuf,
    #[serde(deserialize_with = "filled")]
    pub token: Option<String>,
    #[serde(rename = "tokenFile", deserialize_with = "filled")]
    pub token_file: Option<PathBuf>,
    #[serde(deserialize_with = "filled")]
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub client_certificate: Option<PathBuf>,
    #[serde(deserialize_with = "filled")]
    pub client_certificate_data: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub client_key: Option<PathBuf>,
    #[serde(deserialize_with = "filled")]
    pub client_key_data: Option<String>,
    #[serde(rename = "as", deserialize_with = "filled")]
    pub as_user: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub as_uid: Option<String>,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<BTreeMap<String, Vec<String>>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub command: Option<PathBuf>,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
    #[serde(deserialize_with = "filled")]
    pub install_hint: Option<String>,
    pub interactive_mode: Option<String>,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
}

/// To kubectl, an empty value is an absent one.
pub fn filled<'de, D: Deserializer<'de>, T: From<String>>(from: D) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(from)?;
    Ok(text.filter(|text| !text.is_empty()).map(T::from))
}

impl Kubeconfig {
    pub fn read(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut merged = Self::default();
        for file in files {
            let documents = Yaml::open(file)
                .and_then(|yaml| yaml.documents_with_repeated_keys())
                .with_context(|| format!("the kubeconfig {}", file.display()))?;
            let file = std::path::absolute(file)?;
            for document in documents {
                merged.add(document, &file);
            }
        }
        Ok(merged)
    }

    fn add(&mut self, document: Document, file: &Path) {
        let anchor = |path: &mut PathBuf| *path = file.parent().unwrap_or(file).join(&*path);
        self.current_context = self.current_context.take().or(document.current_context);
        for entry in document.contexts.into_iter().flatten() {
            let name = entry.name.unwrap_or_default();
            (self.contexts.entry(name)).or_insert(entry.context.unwrap_or_default());
        }
        for entry in document.clusters.into_iter().flatten() {
            let mut cluster = entry.cluster.unwrap_or_default();
            cluster.certificate_authority.iter_mut().for_each(anchor);
            (self.clusters.entry(entry.name.unwrap_or_default())).or_insert(cluster);
        }
        for entry in document.users.into_iter().flatten() {
            let mut user = entry.user.unwrap_or_default();
            user.name = entry.name.unwrap_or_default();
            user.file = file.into();
            // A command with no folder is looked up in PATH.
            let command = (user.exec.as_mut().and_then(|exec| exec.command.as_mut()))
                .filter(|command| command.components().count() > 1);
            (command.into_iter())
                .chain(&mut user.token_file)
                .chain(&mut user.client_certificate)
                .chain(&mut user.client_key)
                .for_each(anchor);
            (self.users.entry(user.name.clone())).or_insert(user);
        }
    }
}

impl Cluster {
    pub fn authority(&self) -> anyhow::Result<Option<Vec<u8>>> {
        data_or_file(
            "certificate-authority",
            self.certificate_authority_data.as_deref(),
            self.certificate_authority.as_deref(),
        )
    }
}

/// The bytes of `FIELD-data`, whose base64 may be wrapped, or else of the file that `FIELD` names.
pub fn data_or_file(
    field: &str,
    data: Option<&str>,
    file: Option<&Path>,
) -> anyhow::Result<Option<Vec<u8>>> {
    let bytes = match (data, file) {
        (Some(data), _) => (BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()))
            .ok()
            .with_context(|| format!("{field}-data is not base64"))?,
        (None, Some(file)) => {
            fs::read(file).with_context(|| format!("cannot read {field} {}", file.display()))?
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(bytes))
}
