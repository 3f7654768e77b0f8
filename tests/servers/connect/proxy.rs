//! A forward proxy between a user and a cluster.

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

/// Reads the lines of an HTTP request up to its body.
pub fn head(stream: &mut Stream) -> Vec<String> {
    let lines = stream.lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect()
}

fn bytes(stream: &mut Stream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Speaks HTTP CONNECT with [`LOGIN`], and SOCKS5 with no login. Every tunnel leads to the same port.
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
    client.get_mut().write_all(&[5, 0])?;
    let _host = match bytes(client, 4)?[3] {
        1 => bytes(client, 4)?,
        _ => counted(client)?,
    };
    let _port = bytes(client, 2)?;
    (client.get_mut()).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(true)
}
