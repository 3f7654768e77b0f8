//! What a kubeconfig's user presents to the API server, in kubectl's order of precedence.

use std::{fs, time::SystemTime};

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    kubeconfig::{User, data_or_file},
    oidc, plugin,
    target::Target,
};
use crate::io::tls::Identity;

#[derive(Clone)]
pub struct Credentials {
    pub headers: HeaderMap,
    pub identity: Option<Identity>,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    /// They cost nothing to read again, and their files may rotate unannounced.
    Reread,
    Until(SystemTime),
    UntilRefused,
}

impl Credentials {
    pub async fn fetch(target: &Target) -> anyhow::Result<Self> {
        let user = &target.user;
        let mut identity = identity(user)?;
        let mut lifetime = Lifetime::Reread;
        let bearer = |token: String| format!("Bearer {}", token.trim());
        let authorization = if let Some(token) = token(user)? {
            Some(bearer(token))
        } else if let Some(name) = &user.username {
            let pair = format!("{name}:{}", user.password.as_deref().unwrap_or_default());
            Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
        } else if user.auth_provider.is_some() {
            let (token, expiry) = oidc::id_token(&user.file, &user.name).await?;
            lifetime = Lifetime::Until(expiry);
            Some(bearer(token))
        } else if let (Some(exec), None) = (&user.exec, &identity) {
            let issued = plugin::run(exec, &target.cluster).await?;
            identity = issued.identity;
            lifetime = (issued.expiry).map_or(Lifetime::UntilRefused, Lifetime::Until);
            issued.token.map(bearer)
        } else {
            None
        };
        let mut headers = impersonation(user).context("the user to impersonate is invalid")?;
        if let Some(text) = authorization {
            let mut value =
                HeaderValue::try_from(text).context("the token must be one line of text")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Self {
            headers,
            identity,
            lifetime,
        })
    }
}

/// The file wins over `token`, which stands in while the file is missing or empty.
fn token(user: &User) -> anyhow::Result<Option<String>> {
    let Some(file) = &user.token_file else {
        return Ok(user.token.clone());
    };
    let text = fs::read_to_string(file).map(|text| text.replace('\u{feff}', ""));
    match text {
        Ok(text) if !text.trim().is_empty() => Ok(Some(text)),
        _ if user.token.is_some() => Ok(user.token.clone()),
        Ok(_) => bail!("the token file {} is empty", file.display()),
        Err(error) => bail!("cannot read the token file {}: {error}", file.display()),
    }
}

fn identity(user: &User) -> anyhow::Result<Option<Identity>> {
    let (data, file) = (&user.client_certificate_data, &user.client_certificate);
    let Some(certificate) = data_or_file("client-certificate", data.as_deref(), file.as_deref())?
    else {
        return Ok(None);
    };
    let (data, file) = (&user.client_key_data, &user.client_key);
    let key = data_or_file("client-key", data.as_deref(), file.as_deref())?
        .context("the kubeconfig's user has a client-certificate and no client-key")?;
    Ok(Some(Identity { certificate, key }))
}

fn impersonation(user: &User) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, values: &[String]| {
        let name = HeaderName::try_from(format!("impersonate-{name}"))?;
        for value in values {
            headers.append(&name, value.try_into()?);
        }
        anyhow::Ok(())
    };
    add("user", user.as_user.as_slice())?;
    add("uid", user.as_uid.as_slice())?;
    add("group", user.as_groups.as_deref().unwrap_or_default())?;
    for (key, values) in user.as_user_extra.iter().flatten() {
        let key = utf8_percent_encode(key, NON_ALPHANUMERIC);
        add(&format!("extra-{key}"), values)?;
    }
    Ok(headers)
}
