//! Sends the token of a user's `tokenFile`. kube refuses a file that ends in a newline.

use std::fs;

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use kube::config::AuthInfo;

#[derive(Clone)]
pub struct TokenFile {
    path: String,
    /// The header with the last token that could be read.
    header: HeaderValue,
}

impl TokenFile {
    /// Removes the token file from `user`, so that kube does not read it. As in kubectl, the file
    /// wins over `token`, which is used only if the file cannot be read.
    pub fn take_from(user: &mut AuthInfo) -> anyhow::Result<Option<Self>> {
        match user.token_file.take().map(|path| (read(&path), path)) {
            Some((Ok(header), path)) => {
                user.token = None;
                user.exec = None;
                Ok(Some(Self { path, header }))
            }
            Some((Err(error), _)) if user.token.is_none() => Err(error),
            _ => trim_inline_token(user).map(|()| None),
        }
    }

    /// Reads the file again for each request, because the token may rotate at any time.
    pub fn authorize(&mut self, headers: &mut HeaderMap) {
        // The file may be missing for a moment while it is replaced.
        if let Ok(header) = read(&self.path) {
            self.header = header;
        }
        headers.insert(AUTHORIZATION, self.header.clone());
    }
}

fn read(path: &str) -> anyhow::Result<HeaderValue> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read the token file {path}"))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "the token file {path} is empty");
    bearer_header(token)
}

/// Trims and checks `token`, because kube panics if a token cannot be sent in a header.
fn trim_inline_token(user: &mut AuthInfo) -> anyhow::Result<()> {
    // The token's type reveals its text only when it is serialised.
    if let Some(token) = serde_json::to_value(&*user)?["token"]
        .as_str()
        .map(str::trim)
    {
        bearer_header(token)?;
        user.token = (!token.is_empty()).then(|| token.into());
    }
    Ok(())
}

fn bearer_header(token: &str) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .context("the token must be one line of text")?;
    header.set_sensitive(true);
    Ok(header)
}
