//! The addresses of servers in another system's settings.

use std::net::IpAddr;

use reqwest::Url;

use super::setting::Setting;

/// Who can reach an address.
#[derive(Debug, PartialEq)]
pub(super) enum Reach {
    ThisMachine,
    PrivateNetwork,
    Anyone,
}

pub(super) fn reach(url: &str) -> Reach {
    let Ok(url) = Url::parse(url) else {
        return Reach::Anyone;
    };
    let host = url.host_str().unwrap_or_default();
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return if address.is_loopback() || address.is_unspecified() {
            Reach::ThisMachine
        } else if cadre_protocol::is_public(address) {
            Reach::Anyone
        } else {
            Reach::PrivateNetwork
        };
    }
    let ends_with_any = |ends: &[&str]| ends.iter().any(|end| host.ends_with(end));
    let private = [
        ".local",
        ".lan",
        ".internal",
        ".svc",
        ".home.arpa",
        ".ts.net",
    ];
    if host == "localhost" || ends_with_any(&[".localhost", ".docker.internal"]) {
        Reach::ThisMachine
    } else if !host.contains('.') || ends_with_any(&private) {
        Reach::PrivateNetwork
    } else {
        Reach::Anyone
    }
}

/// Reads a URL, and leaves out its user, password and query, since those may be secrets.
pub(super) fn address(setting: Setting) -> Option<String> {
    let path = setting.path.clone();
    let report = setting.report().clone();
    let url = setting.text()?;
    let (scheme, rest) = url
        .trim()
        .split_once("://")
        .unwrap_or(("https", url.trim()));
    let rest = rest.split(['?', '#']).next()?;
    let (authority, url_path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next()?;
    let plain = format!("{}://{host}/{url_path}", scheme.to_lowercase());
    let plain = plain.trim_end_matches('/');
    // A `/`, `?` or `#` in a password ends the host early, and the rest of the URL cannot be told apart.
    if url.contains('@') && Url::parse(plain).is_err() {
        report.left_behind(
            &path,
            "it has a password that is not URL-encoded; set the address without it",
        );
        return None;
    }
    if url.contains(['@', '?']) {
        report.left_behind(
            &path,
            "its user, password or query is left out; give the key as a credential",
        );
    }
    if plain.contains(['{', '<']) || host.contains('$') {
        report.error(format_args!(
            "{path} has a placeholder that nothing fills in; write the address itself"
        ));
    }
    Some(plain.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::setting::Source;

    #[test]
    fn no_part_of_a_password_stays_in_an_address() {
        let read = |url: &str| {
            let source = Source {
                report: Default::default(),
                advice: |_| "",
                variables: None,
            };
            address(Setting::new("baseUrl", url.into(), &source.into()))
        };
        assert_eq!(
            read("https://sam:hunter@a.example/v1?key=x").unwrap(),
            "https://a.example/v1"
        );
        assert_eq!(
            read("https://a.example/@cf/v1").unwrap(),
            "https://a.example/@cf/v1"
        );
        for password in ["hunter#2", "hunter?2", "hunter/2"] {
            assert_eq!(read(&format!("https://sam:{password}@a.example")), None);
        }
    }

    #[test]
    fn an_address_is_judged_by_its_host_alone() {
        for (hosts, expected) in [
            (
                "LOCALHOST 127.1 [::1] 0.0.0.0 host.docker.internal",
                Reach::ThisMachine,
            ),
            (
                "192.168.1.4 100.64.0.1 nas.local ollama",
                Reach::PrivateNetwork,
            ),
            ("localhost.example.com a.example//localhost", Reach::Anyone),
        ] {
            for host in hosts.split(' ') {
                assert_eq!(reach(&format!("http://{host}/v1")), expected, "{host}");
            }
        }
    }
}
