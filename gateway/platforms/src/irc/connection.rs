//! This module signs in to an IRC server, and reads and writes its lines.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_egress::Egress;
use cadre_rules::secrets::{SASL_KEY, TOKEN_KEY};
use futures::StreamExt;
use rustls::{ClientConfig, pki_types::ServerName};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    either::Either,
};

use crate::{Account, Fault};

const TIMEOUT: Duration = Duration::from_secs(60);
/// This length allows for IRCv3's tags.
const LINE_BYTES: usize = 8703;
const SASL_BYTES: usize = 400;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Line {
    pub(super) source: String,
    pub(super) command: String,
    pub(super) parameters: Vec<String>,
}

impl Line {
    fn parse(text: &str) -> Self {
        let (text, trailing) = match text.trim_end_matches('\r') {
            text if let Some((head, trailing)) = text.split_once(" :") => (head, Some(trailing)),
            text => (text, None),
        };
        let mut words = text.split(' ').filter(|word| !word.is_empty()).peekable();
        Self {
            source: words
                .next_if(|word| word.starts_with(':'))
                .map_or("", |word| &word[1..])
                .into(),
            command: words.next().unwrap_or_default().to_ascii_uppercase(),
            parameters: words.chain(trailing).map(Into::into).collect(),
        }
    }

    pub(super) fn last(&self) -> &str {
        self.parameters.last().map_or("", String::as_str)
    }
}

pub(super) struct Server {
    egress: Egress,
    pub(super) host: String,
    port: u16,
    has_tls: bool,
    password: Option<String>,
    sasl_password: Option<String>,
}

pub(super) struct Connection {
    lines: FramedRead<Either<TcpStream, TlsStream<TcpStream>>, AnyDelimiterCodec>,
    pub(super) nick: String,
    /// This says whether `[]\~` are the upper case of `{}|^`.
    folds_brackets: bool,
}

impl Server {
    pub(super) fn of(account: &Account, egress: &Egress) -> Result<Self, Fault> {
        let url = account.base("ircs://irc.invalid")?;
        let has_tls = url.scheme() == "ircs";
        Ok(Self {
            egress: egress.clone(),
            host: url
                .host_str()
                .unwrap_or_default()
                .trim_matches(['[', ']'])
                .into(),
            port: url.port().unwrap_or(if has_tls { 6697 } else { 6667 }),
            has_tls,
            password: account.secret(TOKEN_KEY)?,
            sasl_password: account.secret(SASL_KEY)?,
        })
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let socket = self.egress.connect(&self.host, self.port).await?;
        let socket = if self.has_tls {
            let config = ClientConfig::with_platform_verifier().map_err(Fault::transient)?;
            let name = ServerName::try_from(self.host.clone()).map_err(Fault::denied)?;
            Either::Right(
                TlsConnector::from(Arc::new(config))
                    .connect(name, socket)
                    .await?,
            )
        } else {
            Either::Left(socket)
        };
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LINE_BYTES);
        Ok(Connection {
            lines: FramedRead::new(socket, codec),
            nick: String::new(),
            folds_brackets: true,
        })
    }

    /// Connects and registers as `nick`. `account` is the name that SASL knows.
    pub(super) async fn sign_in(&self, nick: &str, account: &str) -> Result<Connection, Fault> {
        let steps = async {
            let mut connection = self.connect().await?;
            let mut opening = Vec::new();
            if self.sasl_password.is_some() {
                opening.push("CAP REQ :sasl".to_owned());
            }
            if let Some(password) = &self.password {
                opening.push(format!("PASS :{password}"));
            }
            opening.push(format!("NICK {nick}"));
            opening.push("USER cadre 0 * :Cadre".into());
            connection.write(&opening.join("\r\n")).await?;
            let mut is_authenticated = self.sasl_password.is_none();
            loop {
                let line = connection.read().await?;
                match (&*line.command, line.parameters.get(1).map(String::as_str)) {
                    ("CAP", Some("ACK")) => connection.write("AUTHENTICATE PLAIN").await?,
                    ("AUTHENTICATE", _) => {
                        connection
                            .write(&sasl_plain(
                                account,
                                self.sasl_password.as_deref().unwrap_or_default(),
                            ))
                            .await?
                    }
                    ("903", _) => {
                        is_authenticated = true;
                        connection.write("CAP END").await?;
                    }
                    ("001", _) if is_authenticated => {
                        return Ok(Connection {
                            nick: line.parameters.first().map_or(nick, |own| own).into(),
                            ..connection
                        });
                    }
                    ("001", _) | ("CAP", Some("NAK")) => {
                        return Err(Fault::denied(
                            "the server has no SASL; take saslPassword out of the Secret",
                        ));
                    }
                    (code @ ("432" | "464" | "465" | "902" | "904" | "905"), _) => {
                        return Err(Fault::denied(format_args!("{} ({code})", line.last())));
                    }
                    // The last owner's connection may not have timed out yet.
                    (code @ ("433" | "436" | "437"), _) => {
                        return Err(Fault::transient(format_args!("{} ({code})", line.last())));
                    }
                    _ => (),
                }
            }
        };
        timeout(TIMEOUT, steps)
            .await
            .map_err(|_| Fault::timed_out())?
    }
}

/// Encodes SASL's PLAIN message in pieces. A last piece that is full is followed by an empty one.
fn sasl_plain(account: &str, password: &str) -> String {
    let secret = BASE64_STANDARD.encode(format!("\0{account}\0{password}"));
    let mut lines = Vec::new();
    for start in (0..=secret.len()).step_by(SASL_BYTES) {
        let piece = &secret[start..secret.len().min(start + SASL_BYTES)];
        let piece = if piece.is_empty() { "+" } else { piece };
        lines.push(format!("AUTHENTICATE {piece}"));
    }
    lines.join("\r\n")
}

impl Connection {
    pub(super) async fn write(&mut self, lines: &str) -> Result<(), Fault> {
        let socket = self.lines.get_mut();
        let write = async {
            socket
                .write_all(format!("{lines}\r\n").as_bytes())
                .await
                .and(socket.flush().await)
        };
        Ok(timeout(TIMEOUT, write)
            .await
            .map_err(|_| Fault::timed_out())??)
    }

    /// Reads one line, and answers it if it is a ping.
    pub(super) async fn read(&mut self) -> Result<Line, Fault> {
        let bytes = self
            .lines
            .next()
            .await
            .ok_or_else(|| Fault::transient("the server closed the connection"))?;
        let line = Line::parse(&String::from_utf8_lossy(
            &bytes.map_err(|error| Fault::unreachable(&error))?,
        ));
        match &*line.command {
            "PING" => self.write(&format!("PONG :{}", line.last())).await?,
            // Some servers report a wrong password only here.
            "ERROR" if line.last().to_lowercase().contains("password") => {
                return Err(Fault::denied(line.last()));
            }
            "ERROR" => return Err(Fault::transient(line.last())),
            "005"
                if line
                    .parameters
                    .iter()
                    .any(|feature| feature == "CASEMAPPING=ascii") =>
            {
                self.folds_brackets = false
            }
            "NICK"
                if self.is_same(
                    line.source.split('!').next().unwrap_or_default(),
                    &self.nick,
                ) =>
            {
                self.nick = line.last().into()
            }
            _ => (),
        }
        Ok(line)
    }

    pub(super) fn is_same(&self, one: &str, other: &str) -> bool {
        let fold = |byte: u8| {
            if self.folds_brackets && (b'['..=b'^').contains(&byte) {
                byte + 32
            } else {
                byte.to_ascii_lowercase()
            }
        };
        one.bytes().map(fold).eq(other.bytes().map(fold))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_its_source_command_and_parameters() {
        let line = Line::parse(":sam!s@h privmsg  #a :x :y \r");
        assert_eq!(
            (&*line.source, &*line.command, line.parameters),
            ("sam!s@h", "PRIVMSG", vec!["#a".into(), "x :y ".into()])
        );
        assert_eq!(
            (Line::parse(""), Line::parse("PING :1").last()),
            (Line::default(), "1")
        );
    }

    #[test]
    fn a_password_is_sent_in_pieces_of_400() {
        assert_eq!(sasl_plain("a", "b"), "AUTHENTICATE AGEAYg==");
        assert!(sasl_plain("a", &"b".repeat(297)).ends_with("YmJi\r\nAUTHENTICATE +"));
    }
}
