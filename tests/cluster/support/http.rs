//! The least HTTP/1.1 that the load generator needs. Unoptimised, a full client would take more
//! CPU than the services under test.

use std::io::{Error, ErrorKind, Result};
use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Connection {
    stream: BufReader<TcpStream>,
    /// The last reply had `Connection: close`.
    is_closing: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        Ok(Self {
            stream: BufReader::with_capacity(1024, stream),
            is_closing: false,
        })
    }

    /// False once the server has closed the connection, or has said that it will.
    pub fn is_open(&self) -> bool {
        let read = self.stream.get_ref().try_read(&mut [0]);
        !self.is_closing && read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Reads the whole reply, so that the connection can be used again, and gives its status.
    pub async fn get(&mut self, host: &str, path: &str) -> Result<u16> {
        let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        self.stream.write_all(request.as_bytes()).await?;

        let first = self.line().await?;
        let status = first.split(' ').nth(1).unwrap_or_default();
        let status = status.parse().map_err(Error::other)?;
        let (mut length, mut chunked) = (0, false);
        while let Some((name, value)) = self.line().await?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse().map_err(Error::other)?;
            }
            self.is_closing |= name.eq_ignore_ascii_case("connection") && value == "close";
            chunked |= name.eq_ignore_ascii_case("transfer-encoding");
        }
        self.skip(length).await?;
        while chunked {
            let length = usize::from_str_radix(&self.line().await?, 16).map_err(Error::other)?;
            self.skip(length + "\r\n".len()).await?;
            chunked = length > 0;
        }
        Ok(status)
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.stream.read_line(&mut line).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    async fn skip(&mut self, bytes: usize) -> Result<usize> {
        self.stream.read_exact(&mut vec![0; bytes]).await
    }
}
