//! Turns a repository's address, as people paste it, into the URL that git clones.
//!
//! No error repeats the address, because it may hold a token.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

const ADDRESS_BYTES: usize = 2048;
/// On these hosts, whatever follows the owner and the name is a page.
const FLAT_HOSTS: [&str; 4] = ["github.com", "gitea.com", "codeberg.org", "bitbucket.org"];
/// On one's own GitHub or Gitea, these words begin a page.
const PAGES: [&str; 8] = [
    "tree", "blob", "src", "pull", "pulls", "issues", "commit", "commits",
];
const UNKNOWN: &str = "that is neither a folder that exists nor a repository's address, such as \
                       https://github.com/OWNER/NAME";

/// Gives a scheme to `git@host:path` and to `host/path`.
fn with_scheme(address: &str) -> Result<String> {
    if address.contains("://") {
        return Ok(address.into());
    }
    let (start, _) = address.split_once('/').unwrap_or((address, ""));
    let (user, host) = start.rsplit_once('@').unwrap_or(("", start));
    let has_port = host
        .split_once(':')
        .is_some_and(|(_, port)| user.is_empty() && port.parse::<u16>().is_ok());
    if host.contains(':') && !user.contains(':') && !has_port {
        return Ok(format!("ssh://{}", address.replacen(':', "/", 1)));
    }
    let is_host = has_port || (host.contains('.') && !host.starts_with('.'));
    ensure!(is_host, UNKNOWN);
    Ok(format!("https://{address}"))
}

/// Counts the parts of a path that name the repository, and not one of its pages.
fn repository_parts(host: &str, parts: &[&str], forge: Option<&str>) -> usize {
    if FLAT_HOSTS.contains(&host) {
        return parts.len().min(2);
    }
    let has_named_pages = matches!(forge, Some("github" | "gitea"));
    // GitLab puts a dash before each page.
    let begins_page = |part: &str| part == "-" || (has_named_pages && PAGES.contains(&part));
    let page = (2..parts.len()).find(|index| begins_page(parts[*index]));
    page.unwrap_or(parts.len())
}

pub(super) fn clone_url(address: &str, forge: Option<&str>) -> Result<String> {
    ensure!(
        address.len() <= ADDRESS_BYTES,
        "an address is at most {ADDRESS_BYTES} bytes"
    );
    let url = Url::parse(&with_scheme(address.trim())?).ok();
    let url = url.context(UNKNOWN)?;
    ensure!(
        url.password().is_none(),
        "the address has a password in it; leave that out, and give the token at the prompt, or \
         with --from-env or --from-stdin"
    );
    let (scheme, port) = match url.scheme() {
        scheme @ ("http" | "https") => (scheme, url.port()),
        // The port of another protocol says nothing about that of HTTPS.
        "ssh" | "git+ssh" | "git" => ("https", None),
        _ => bail!("give an HTTP, HTTPS or SSH address, or a folder's path"),
    };
    // A slash or a `#` in a password moves the rest of it, with the `@`, out of the user part.
    let after_host = [Some(url.path()), url.query(), url.fragment()];
    ensure!(
        !after_host.iter().flatten().any(|text| text.contains('@')),
        "the address has an @ after its host, so it may have a password in it; leave that out"
    );
    let host = url.host_str().context(UNKNOWN)?.to_lowercase();
    let host = match host.as_str() {
        "www.github.com" | "ssh.github.com" => "github.com",
        "www.gitlab.com" | "altssh.gitlab.com" => "gitlab.com",
        other => other,
    };
    let mut parts = Vec::from_iter(url.path().split('/').filter(|part| !part.is_empty()));
    parts.truncate(repository_parts(host, &parts, forge));
    ensure!(!parts.is_empty(), UNKNOWN);
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    Ok(format!("{scheme}://{host}{port}/{}", parts.join("/")))
}

fn without_ending(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    url.strip_suffix(".git").unwrap_or(url)
}

pub(super) fn is_same(one: &str, other: &str) -> bool {
    without_ending(one).eq_ignore_ascii_case(without_ending(other))
}

/// Returns the repository's own name, as `git clone` would call its folder.
pub(super) fn last_part(url: &str) -> &str {
    without_ending(url).rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_paste_an_address_gives_the_same_repository() {
        for address in [
            "https://github.com/acme/web",
            " https://www.GitHub.com/acme/web.git/ ",
            "https://github.com/acme/web/tree/main/src?tab=readme#top",
            "https://sam@github.com/acme/web",
            "github.com/acme/web",
            "git@github.com:acme/web.git",
            "ssh://git@ssh.github.com:443/acme/web.git",
        ] {
            let url = clone_url(address, None).unwrap();
            assert!(is_same(&url, "https://github.com/acme/web.git"), "{url}");
            assert_eq!(last_part(&url), "web");
        }
    }

    #[test]
    fn a_page_is_cut_off_only_where_it_is_known_to_be_one() {
        for (address, forge, url) in [
            ("https://h/a/b/c/-/tree/main", None, "https://h/a/b/c"),
            (
                "http://h:3000/a/b/src/x",
                Some("gitea"),
                "http://h:3000/a/b",
            ),
            ("h:3000/a/b/src/x", None, "https://h:3000/a/b/src/x"),
        ] {
            assert_eq!(clone_url(address, forge).unwrap(), url);
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_the_address() {
        for address in [
            "https://sam:hunter2@github.com/acme/web",
            "https://sam:hunter2/x@github.com/acme/web",
            "https://sam:12/hunter2@example.com/web",
            "sam:hunter2@github.com/acme/web",
            "sam:hunter2/x@github.com/acme/web",
            "ftp://example.com/hunter2",
            "./hunter2",
            "hunter2",
        ] {
            let error = clone_url(address, None).unwrap_err();
            assert!(!format!("{error:#}").contains("hunter2"));
        }
    }
}
