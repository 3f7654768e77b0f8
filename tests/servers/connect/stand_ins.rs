//! What may stand between a user and a cluster: a forward proxy, and an OIDC issuer.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::api_server::ID_TOKEN;

/// The proxy's user and password, as they are written in an address.
pub const LOGIN: &str = "me:hunter2%40%3A";
const DECODED_LOGIN: &str = "me:hunter2@:";

type Stream = BufReader<TcpStream>;

fn serve(answer: impl Fn(Stream) -> io::Result<()> + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || answer(BufReader::new(stream)));
        }
    });
    address
}

fn head(stream: &mut Stream) -> Vec<String> {
    let lines = stream.lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect()
}

fn bytes(stream: &mut Stream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Speaks HTTP CONNECT and SOCKS5, wants [`LOGIN`], and leads to one port whatever it is asked for.
pub struct Proxy {
    pub address: SocketAddr,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let tunnels = Arc::new(AtomicUsize::new(0));
        let count = tunnels.clone();
        let address = serve(move |mut client| {
            let admitted = match client.fill_buf()?.first() {
                Some(5) => admit_socks(&mut client)?,
                _ => admit_connect(&mut client)?,
            };
            if admitted {
                count.fetch_add(1, Ordering::SeqCst);
                let mut server = TcpStream::connect(("127.0.0.1", port))?;
                let (mut from, mut to) = (server.try_clone()?, client.get_ref().try_clone()?);
                thread::spawn(move || io::copy(&mut from, &mut to));
                io::copy(&mut client, &mut server)?;
                server.shutdown(Shutdown::Both)?;
            }
            Ok(())
        });
        Self { address, tunnels }
    }

    /// Whether it has opened a tunnel since it was last asked.
    pub fn was_used(&self) -> bool {
        self.tunnels.swap(0, Ordering::SeqCst) > 0
    }
}

fn admit_connect(client: &mut Stream) -> io::Result<bool> {
    let login = format!("Basic {}", BASE64_STANDARD.encode(DECODED_LOGIN));
    let admitted = head(client).iter().any(|line| line.ends_with(&login));
    let status = if admitted { "200 OK" } else { "407 Who" };
    (client.get_mut()).write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes())?;
    Ok(admitted)
}

fn admit_socks(client: &mut Stream) -> io::Result<bool> {
    let counted = |client: &mut Stream| {
        let count = bytes(client, 1)?[0];
        bytes(client, count.into())
    };
    let (_version, _methods) = (bytes(client, 1)?, counted(client)?);
    client.get_mut().write_all(&[5, 2])?;
    let (_version, user, password) = (bytes(client, 1)?, counted(client)?, counted(client)?);
    let admitted = [user, password].join(&b':') == DECODED_LOGIN.as_bytes();
    client.get_mut().write_all(&[1, u8::from(!admitted)])?;
    let _host = match bytes(client, 4)?[3] {
        1 => bytes(client, 4)?,
        _ => counted(client)?,
    };
    let _port = bytes(client, 2)?;
    (client.get_mut()).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(admitted)
}

/// Trades the refresh token `first` for [`ID_TOKEN`] and the refresh token `second`.
pub fn issuer() -> String {
    let address = serve(|mut client| {
        let head = head(&mut client).join("\n").to_lowercase();
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let form = bytes(&mut client, length.map_or(0, |it| it.parse().unwrap()))?;
        let endpoint = format!("http://{}/token", client.get_ref().local_addr()?);
        let (status, body) = if head.starts_with("get /.well-known/openid-configuration") {
            (200, json!({"token_endpoint": endpoint}))
        } else if String::from_utf8_lossy(&form).contains("refresh_token=first") {
            (
                200,
                json!({"access_token": "a", "id_token": ID_TOKEN, "refresh_token": "second"}),
            )
        } else {
            (400, json!({"error": "invalid_grant"}))
        };
        let headers = "Content-Type: application/json\r\nConnection: close";
        write!(
            client.get_mut(),
            "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}"
        )
    });
    format!("http://{address}")
}
