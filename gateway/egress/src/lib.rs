//! Connections to the addresses that one tenant names.
//!
//! What is checked is what is dialled, so a name cannot change in between. Each tenant has clients of
//! its own, since a pooled connection is not checked again.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use reqwest::{
    Client, ClientBuilder, Method, Proxy, RequestBuilder, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::{Attempt, Policy},
};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::net::TcpStream;

const REDIRECTS: usize = 3;
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// It does not say what a name resolved to, which would map the cluster for a tenant.
#[derive(Debug, thiserror::Error)]
#[error(
    "that address is neither public nor of a Service with a selector in this namespace, and the host \
     has not put it in the CadreGateway's allowedNetworks"
)]
pub struct Forbidden;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

/// What all tenants' clients have in common.
pub struct Network {
    tls: ClientConfig,
    /// The host's own proxies, which may be private. They resolve the names that are sent to them.
    proxies: Arc<[String]>,
    /// Each of its requests fails as [`Forbidden`], with nothing dialled.
    closed: Client,
}

#[derive(Clone)]
struct Guard {
    may_reach: Arc<dyn Fn(IpAddr) -> bool + Send + Sync>,
    proxies: Arc<[String]>,
}

/// One tenant's way out.
#[derive(Clone)]
pub struct Egress {
    guard: Guard,
    calls: Client,
    files: Client,
    closed: Client,
}

struct Nowhere;

impl Resolve for Nowhere {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(async { Err(Forbidden.into()) })
    }
}

fn builder(tls: &ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls.clone())
        .user_agent(concat!("cadre/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(Duration::from_secs(10))
        // Each attempt at a model needs a reservation of its own.
        .retry(reqwest::retry::never())
}

impl Network {
    pub fn new() -> Result<Self, Error> {
        let mut tls = ClientConfig::with_platform_verifier()?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let host = |url: String| {
            Some(Url::parse(&format!("http://{}", url.rsplit("://").next()?)).ok()?.host_str()?.to_owned())
        };
        let proxies = PROXY_VARIABLES.iter().filter_map(|name| host(std::env::var(name).ok()?)).collect();
        let closed = builder(&tls).proxy(Proxy::all("http://nowhere.invalid")?).dns_resolver(Nowhere).build()?;
        Ok(Self { tls, proxies, closed })
    }

    /// `may_reach` is asked for each new connection.
    pub fn egress(&self, may_reach: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Result<Egress, Error> {
        let guard = Guard { may_reach: Arc::new(may_reach), proxies: self.proxies.clone() };
        let (client, own) =
            (|redirects| builder(&self.tls).dns_resolver(guard.clone()).redirect(redirects).build(), guard.clone());
        let follow = move |attempt: Attempt| match own.admits(attempt.url()) {
            false => attempt.error(Forbidden),
            true if attempt.previous().len() > REDIRECTS => attempt.stop(),
            true => attempt.follow(),
        };
        Ok(Egress {
            calls: client(Policy::none())?,
            files: client(Policy::custom(follow))?,
            closed: self.closed.clone(),
            guard,
        })
    }
}

impl Guard {
    /// For the hosts that the resolver is not asked about, or lets through.
    fn admits(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => (self.may_reach)(address.to_canonical()),
            Err(_) => !self.proxies.iter().any(|proxy| proxy == host),
        }
    }

    async fn look_up(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?;
        let allowed = Vec::from_iter(found.filter(|address| (self.may_reach)(address.ip().to_canonical())));
        if allowed.is_empty() { Err(io::Error::new(io::ErrorKind::PermissionDenied, Forbidden)) } else { Ok(allowed) }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let mut guard = self.clone();
        if self.proxies.iter().any(|proxy| proxy == name.as_str()) {
            guard.may_reach = Arc::new(|_| true);
        }
        Box::pin(async move { Ok(Box::new(guard.look_up(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

impl Egress {
    /// It follows no redirect, which would take a key to a host that nobody configured.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        self.through(&self.calls, method, url.as_ref())
    }

    /// Files move to other hosts, and a token is dropped on the way.
    pub fn file(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        self.through(&self.files, method, url.as_ref())
    }

    fn through(&self, client: &Client, method: Method, url: &str) -> RequestBuilder {
        let is_admitted = Url::parse(url).is_ok_and(|url| self.guard.admits(&url));
        if is_admitted { client } else { &self.closed }.request(method, url)
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.guard.look_up(host, port).await?[..]).await?;
        stream.set_nodelay(true).map(|()| stream)
    }

    /// One whose [`Self::connect`] reaches only what passes `test` too.
    pub fn narrowed(&self, test: fn(IpAddr) -> bool) -> Self {
        let wider = self.guard.may_reach.clone();
        let guard = Guard { may_reach: Arc::new(move |address| test(address) && wider(address)), ..self.guard.clone() };
        Self { guard, calls: self.closed.clone(), files: self.closed.clone(), closed: self.closed.clone() }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// Redirects each request to the URL in its query, if it has one.
    async fn serve(address: &str) -> u16 {
        let listener = TcpListener::bind((address, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut request = [0; 1024];
                let length = stream.read(&mut request).await.unwrap();
                let request = String::from_utf8_lossy(&request[..length]);
                let target = request.split(' ').nth(1).and_then(|path| path.split_once('?'));
                let head = target.map_or("200 OK".into(), |(_, url)| format!("302 Found\r\nlocation: {url}"));
                drop(stream.write_all(format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes()).await);
            }
        });
        port
    }

    #[tokio::test]
    async fn a_forbidden_address_is_refused_in_any_spelling_by_name_and_after_a_redirect() {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let egress = Network::new().unwrap().egress(|address| address == IpAddr::from([127, 0, 0, 2])).unwrap();
        let (open, shut) = (format!("http://127.0.0.2:{}/", serve("127.0.0.2").await), serve("127.0.0.1").await);
        let is_forbidden =
            async |request: RequestBuilder| format!("{:?}", request.send().await.unwrap_err()).contains("Forbidden");
        assert_eq!(egress.file(Method::GET, format!("{open}?{open}")).send().await.unwrap().status(), 200);
        for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
            let url = format!("http://{host}:{shut}/");
            assert!(is_forbidden(egress.request(Method::GET, &url)).await, "{url}");
            assert!(is_forbidden(egress.file(Method::GET, format!("{open}?{url}"))).await, "{url}");
            assert_eq!(egress.request(Method::GET, format!("{open}?{url}")).send().await.unwrap().status(), 302);
            assert!(egress.connect(host, shut).await.is_err(), "{url}");
        }
    }
}
