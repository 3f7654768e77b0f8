//! Rewords kube's errors. Some of them quote credentials, and others hide their cause.

use std::{error::Error, io::ErrorKind, iter::successors};

use http::Uri;
use kube::{Config, client::AuthError};

/// The parts of the configuration that an error message names.
#[derive(Clone)]
pub struct Explainer {
    /// The server, and any proxy, without their logins.
    destination: String,
    plugin: String,
    install_hint: Option<String>,
}

impl Explainer {
    pub fn new(config: &Config) -> Self {
        let mut destination = origin(&config.cluster_url);
        if let Some(proxy) = &config.proxy_url {
            destination += &format!(" through the proxy {}", origin(proxy));
        }
        let exec = config.auth_info.exec.clone().unwrap_or_default();
        Self {
            destination,
            plugin: exec.command.unwrap_or_default(),
            install_hint: exec.install_hint,
        }
    }

    /// Says why no client could be built.
    pub fn of_setup(&self, error: &kube::Error) -> String {
        match error {
            kube::Error::Auth(error) => self.of_login(error),
            kube::Error::ProxyProtocolUnsupported { .. } => {
                "proxy-url or HTTPS_PROXY must start with http://, https:// or socks5://".into()
            }
            other => format!("cannot set up the connection to the cluster: {other}"),
        }
    }

    /// Says why a request got no answer.
    pub fn of_request(&self, error: &(dyn Error + 'static)) -> String {
        if let Some(error) = error.downcast_ref() {
            return self.of_login(error);
        }
        let causes = successors(Some(error), |&error| error.source());
        let root_cause = causes.last().unwrap_or(error);
        format!("cannot reach {}: {root_cause}", self.destination)
    }

    /// Quotes nothing of a plugin's standard output, which holds the credentials.
    fn of_login(&self, error: &AuthError) -> String {
        let fault = match error {
            AuthError::AuthExecRun { out, .. } => {
                let complaint = String::from_utf8_lossy(&out.stderr);
                format!("failed with {}. {complaint}", out.status)
            }
            AuthError::AuthExecParse(_) | AuthError::ExecPluginFailed => {
                "did not print an ExecCredential with a valid status".into()
            }
            AuthError::AuthExecStart(error) => match &self.install_hint {
                Some(hint) if error.kind() == ErrorKind::NotFound => {
                    format!("is not installed. {hint}")
                }
                _ => format!("cannot be started: {error}"),
            },
            other => return format!("cannot log in to the cluster: {other}"),
        };
        format!("the credential plugin {}: {}", self.plugin, fault.trim())
    }
}

/// The scheme, host and port of an address, without any login.
fn origin(address: &Uri) -> String {
    let authority = address
        .authority()
        .map_or("", |authority| authority.as_str());
    let host_and_port = authority.rsplit('@').next().unwrap_or_default();
    let scheme = address.scheme_str().unwrap_or_default();
    format!("{scheme}://{host_and_port}")
}
