//! Debian's PostgreSQL in a pod, and as much of its protocol as a query with no password needs.

use std::io::{Error, Result};
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Namespace, load_image};

const PORT: u16 = 5432;
const PROTOCOL_VERSION: u32 = 3 << 16;

/// Creates a Deployment and a Service named `postgres`, and does not wait.
pub async fn apply(ns: &Namespace) {
    load_image(&["server", "postgres"]).await;
    ns.apply(&format!(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {{name: postgres}}
spec:
  selector: {{matchLabels: {{app: postgres}}}}
  template:
    metadata: {{labels: {{app: postgres}}}}
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      securityContext: {{runAsUser: 65534}}
      containers:
        - name: postgres
          image: lab.local/postgres:1
          resources: {{requests: {{cpu: 50m}}}}
          startupProbe: {{tcpSocket: {{port: {PORT}}}, periodSeconds: 2, failureThreshold: 90}}
---
apiVersion: v1
kind: Service
metadata: {{name: postgres}}
spec:
  selector: {{app: postgres}}
  ports: [{{name: postgres, port: {PORT}}}]
"
    ))
    .await;
}

pub struct Session(TcpStream);

impl Session {
    pub async fn open(pod: IpAddr) -> Result<Self> {
        let mut session = Self(TcpStream::connect(SocketAddr::new(pod, PORT)).await?);
        let start = [&PROTOCOL_VERSION.to_be_bytes()[..], b"user\0postgres\0\0"].concat();
        session.exchange(b"", &start).await?;
        Ok(session)
    }

    /// Runs `sql`, and gives the value of its last row, which must have one column.
    pub async fn query(&mut self, sql: &str) -> String {
        let answer = self.exchange(b"Q", format!("{sql}\0").as_bytes()).await;
        answer.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// Sends one message, and reads until the server is ready for the next.
    async fn exchange(&mut self, kind: &[u8], body: &[u8]) -> Result<String> {
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.0.write_all(&[kind, &length, body].concat()).await?;
        let mut value = String::new();
        loop {
            let kind = self.0.read_u8().await?;
            let mut body = vec![0; self.0.read_u32().await? as usize - 4];
            self.0.read_exact(&mut body).await?;
            match kind {
                // A row starts with the number of its columns and the length of the first.
                b'D' => value = String::from_utf8_lossy(&body[6..]).into(),
                b'E' => return Err(Error::other(String::from_utf8_lossy(&body))),
                b'Z' => return Ok(value),
                _ => {}
            }
        }
    }
}
