//! The `oidc` auth-provider: an ID token in the kubeconfig, renewed at its issuer when it expires.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::{Client, Proxy, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;
use url::{Url, form_urlencoded};

use super::kubeconfig::{AuthProvider, Kubeconfig, data_or_file, filled};
use crate::io::{
    proxy,
    tls::{self, Trust},
    yaml::Yaml,
};

const DEADLINE: Duration = Duration::from_secs(15);
/// A token this close to its end may not survive the journey.
const MARGIN: Duration = Duration::from_secs(10);

struct Settings(BTreeMap<String, String>);

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    #[serde(default, deserialize_with = "filled")]
    refresh_token: Option<String>,
}

/// A valid ID token for the user of that name in `file`, and when it expires.
pub async fn id_token(file: &Path, user: &str) -> anyhow::Result<(String, SystemTime)> {
    // kubectl may have renewed the tokens since the file was last read.
    let mut config = Kubeconfig::read(&[file.to_owned()])?;
    let provider = (config.users.remove(user).and_then(|it| it.auth_provider))
        .context("the kubeconfig's user no longer has an auth-provider")?;
    let settings = Settings::of(provider)?;
    if let Some(token) = settings.get("id-token")
        && let expiry = expiry(token)?
        && SystemTime::now() + MARGIN < expiry
    {
        return Ok((token.into(), expiry));
    }
    let tokens = settings.renew().await;
    let tokens = tokens.context("cannot renew the kubeconfig's expired OIDC id-token")?;
    save(file, user, &tokens)
        .with_context(|| format!("cannot save the renewed OIDC tokens in {}", file.display()))?;
    let expiry = expiry(&tokens.id_token)?;
    Ok((tokens.id_token, expiry))
}

fn expiry(token: &str) -> anyhow::Result<SystemTime> {
    let read = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
        let claims: Value = serde_json::from_slice(&claims.ok()?).ok()?;
        let since_epoch = Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?;
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)
    };
    read().context("the OIDC id-token is not a JWT with an expiry")
}

impl Settings {
    fn of(provider: AuthProvider) -> anyhow::Result<Self> {
        if provider.name != "oidc" {
            let name = provider.name;
            bail!("kubectl has dropped the {name:?} auth-provider: use the cloud's exec plugin");
        }
        let pairs = provider.config.into_iter().flatten();
        let filled =
            pairs.filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?)));
        Ok(Self(filled.collect()))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn require(&self, key: &str) -> anyhow::Result<&str> {
        (self.get(key)).with_context(|| format!("the auth-provider has no {key}: log in again"))
    }

    async fn renew(&self) -> anyhow::Result<Tokens> {
        let refresh_token = self.require("refresh-token")?;
        let (id, secret) = (self.require("client-id")?, self.get("client-secret"));
        let issuer = self.require("idp-issuer-url")?.trim_end_matches('/');
        let discovery = format!("{issuer}/.well-known/openid-configuration");
        let reply = self.client(&discovery)?.get(&discovery).send().await?;
        let Discovery { token_endpoint } = reply.error_for_status()?.json().await?;

        let client = self.client(&token_endpoint)?;
        let post = |more: &[(&str, &str)]| {
            let form = form_urlencoded::Serializer::new(String::new())
                .append_pair("grant_type", "refresh_token")
                .append_pair("refresh_token", refresh_token)
                .extend_pairs(more)
                .finish();
            (client.post(&token_endpoint).body(form))
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        };
        // An issuer takes the client's name in a header or in the form, and may not say which.
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let in_header = post(&[]).basic_auth(encode(id), secret.map(encode));
        let mut reply = in_header.send().await?;
        if !reply.status().is_success() {
            let mut fields = vec![("client_id", id)];
            fields.extend(secret.map(|secret| ("client_secret", secret)));
            reply = post(&fields).send().await?;
        }
        let status = reply.status();
        ensure!(
            status.is_success(),
            "its issuer says {status}: log in again"
        );
        (reply.json().await.ok()).context("its issuer's reply holds no id_token")
    }

    fn client(&self, address: &str) -> anyhow::Result<Client> {
        let url = Url::parse(address).context("the issuer's address is invalid")?;
        let field = "idp-certificate-authority";
        let data = self.get("idp-certificate-authority-data");
        let trust = match data_or_file(field, data, self.get(field).map(Path::new))? {
            Some(pem) => Trust::from_pem(&pem)
                .with_context(|| format!("{field} holds no PEM certificate"))?,
            None if url.scheme() == "http" => Trust::Only(Vec::new()),
            None => Trust::System,
        };
        let tls = tls::client_config(&trust, None).map_err(anyhow::Error::msg)?;
        let mut builder = (Client::builder().tls_backend_preconfigured(tls))
            .timeout(DEADLINE)
            .no_proxy();
        if let Some(proxy) = proxy::from_environment(&url).map_err(anyhow::Error::msg)? {
            builder = builder.proxy(Proxy::all(proxy)?);
        }
        Ok(builder.build()?)
    }
}

/// As kubectl does, since many issuers honour a refresh token only once.
fn save(file: &Path, user: &str, tokens: &Tokens) -> anyhow::Result<()> {
    let mut documents: Vec<Value> = Yaml::open(file)?.documents_with_repeated_keys()?;
    let settings = (documents.iter_mut())
        .filter_map(|document| document.get_mut("users")?.as_array_mut())
        .flatten()
        .find(|entry| entry["name"] == user)
        .and_then(|entry| {
            entry
                .pointer_mut("/user/auth-provider/config")?
                .as_object_mut()
        })
        .context("its user is gone")?;
    settings.insert("id-token".into(), tokens.id_token.clone().into());
    if let Some(token) = &tokens.refresh_token {
        settings.insert("refresh-token".into(), token.clone().into());
    }
    // Unlike serde_yaml, this quotes text that kubectl's YAML 1.1 would take for a boolean.
    let text = serde_saphyr::to_string_multiple(&documents)?;

    // Replaced whole, so that a full disk or a crash cannot leave half a kubeconfig.
    let file = file.canonicalize()?;
    let mut copy = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    copy.write_all(text.as_bytes())?;
    (copy.as_file()).set_permissions(fs::metadata(&file)?.permissions())?;
    copy.persist(file)?;
    Ok(())
}
