//! Runs a kubeconfig's `exec` credential plugin. No error quotes its arguments or its output.

use std::{
    io::{self, ErrorKind, IsTerminal},
    process::Stdio,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::kubeconfig::{Cluster, Exec, filled};
use crate::io::{tls::Identity, yaml::Yaml};

/// Long enough for a person to log in with a browser.
const DEADLINE: Duration = Duration::from_secs(300);

pub struct Issued {
    pub token: Option<String>,
    pub identity: Option<Identity>,
    pub expiry: Option<SystemTime>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "filled")]
    token: Option<String>,
    #[serde(deserialize_with = "filled")]
    client_certificate_data: Option<String>,
    #[serde(deserialize_with = "filled")]
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

pub async fn run(exec: &Exec, cluster: &Cluster) -> anyhow::Result<Issued> {
    let program = (exec.command.as_ref()).context("the kubeconfig's exec names no command")?;
    let issued = async { parse(&output(Command::new(program), exec, cluster).await?) };
    (issued.await).with_context(|| format!("the credential plugin {}", program.display()))
}

async fn output(mut command: Command, exec: &Exec, cluster: &Cluster) -> anyhow::Result<Vec<u8>> {
    let mode = exec.interactive_mode.as_deref();
    let interactive = mode != Some("Never") && io::stdin().is_terminal();
    ensure!(
        interactive || mode != Some("Always"),
        "needs a terminal, as its interactiveMode is Always"
    );
    let mut request = json!({
        "apiVersion": exec.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if exec.provide_cluster_info == Some(true) {
        request["spec"]["cluster"] = cluster_info(cluster)?;
    }
    for variable in exec.env.iter().flatten() {
        command.env(
            &variable.name,
            variable.value.as_deref().unwrap_or_default(),
        );
    }
    let child = command
        .args(exec.args.iter().flatten())
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(match interactive {
            true => Stdio::inherit(),
            false => Stdio::null(),
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match (error.kind(), &exec.install_hint) {
            (ErrorKind::NotFound, Some(hint)) => anyhow!("is not installed. {}", hint.trim()),
            _ => anyhow!("cannot be started: {error}"),
        })?;
    let Ok(output) = tokio::time::timeout(DEADLINE, child.wait_with_output()).await else {
        bail!("did not finish within {} s", DEADLINE.as_secs());
    };
    let output = output?;
    ensure!(output.status.success(), "failed with {}", output.status);
    Ok(output.stdout)
}

fn cluster_info(cluster: &Cluster) -> anyhow::Result<Value> {
    let config = (cluster.extensions.iter().flatten())
        .find(|it| it.name.as_deref() == Some("client.authentication.k8s.io/exec"))
        .map(|it| &it.extension);
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": cluster.authority()?.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "config": config,
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Ok(info)
}

fn parse(output: &[u8]) -> anyhow::Result<Issued> {
    let ExecCredential { status } = (Yaml::read(output).and_then(|yaml| yaml.document()))
        .ok()
        .flatten()
        .context("did not print an ExecCredential with a valid status")?;
    let identity =
        (status.client_certificate_data.zip(status.client_key_data)).map(|(certificate, key)| {
            Identity {
                certificate: certificate.into(),
                key: key.into(),
            }
        });
    ensure!(
        status.token.is_some() || identity.is_some(),
        "gave neither a token nor a certificate with its key"
    );
    Ok(Issued {
        token: status.token,
        identity,
        expiry: status.expiration_timestamp.map(|time| time.0.into()),
    })
}
