//! Sends plain git to the gateway's proxy. The settings are variables, so the run's key is in no
//! file.

use cadre_protocol::{GIT_PATH, GitRemote};

pub(crate) const COUNT_VARIABLE: &str = "GIT_CONFIG_COUNT";

/// Returns the variables for a run's programs. They follow the `inherited` settings of the pod.
/// Where two remotes have one address, git takes the first.
pub(crate) fn variables(
    gateway_url: &str,
    run_key: &str,
    remotes: &[&GitRemote],
    inherited: usize,
) -> Vec<(String, String)> {
    if remotes.is_empty() {
        return Vec::new();
    }
    let mut variables = Vec::new();
    let mut count = inherited;
    for GitRemote { name, url } in remotes {
        // Git replaces a prefix. Without the last slash, an address that only begins like this one
        // could become that of another Repository.
        let proxy = format!("{gateway_url}{GIT_PATH}/{name}/");
        let header = format!("Authorization: Bearer {run_key}");
        let settings = [
            (format!("url.{proxy}.insteadOf"), url.clone()),
            (format!("url.{proxy}.insteadOf"), format!("{url}/")),
            (format!("http.{proxy}.extraHeader"), header),
            // An HTTP proxy of the pod must not see the key, and may not reach the gateway.
            (format!("http.{proxy}.proxy"), String::new()),
        ];
        for (key, value) in settings {
            variables.push((format!("GIT_CONFIG_KEY_{count}"), key));
            variables.push((format!("GIT_CONFIG_VALUE_{count}"), value));
            count += 1;
        }
    }
    variables.push((COUNT_VARIABLE.into(), count.to_string()));
    variables.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
    variables
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_goes_to_the_proxy_and_keeps_the_settings_of_the_pod() {
        let remote = GitRemote {
            name: "web".into(),
            url: "https://git.example/web".into(),
        };
        let rewritten = |url: &str| {
            let output = Command::new("git")
                .args(["ls-remote", "--get-url", url])
                .env("GIT_CONFIG_KEY_0", "url.https://mirror.example/.insteadOf")
                .env("GIT_CONFIG_VALUE_0", "https://other.example/")
                .envs(variables("http://gateway:80", "key", &[&remote], 1))
                .output()
                .unwrap();
            String::from_utf8(output.stdout).unwrap().trim().to_owned()
        };
        let proxy = "http://gateway:80/git/web/";
        assert_eq!(rewritten("https://git.example/web"), proxy);
        assert_eq!(rewritten("https://git.example/web/"), proxy);
        assert_eq!(rewritten("https://git.example/web2"), format!("{proxy}2"));
        assert_eq!(
            rewritten("https://other.example/a"),
            "https://mirror.example/a"
        );
    }

    #[test]
    fn a_run_with_no_repository_gets_no_variable() {
        assert!(variables("http://gateway:80", "key", &[], 1).is_empty());
    }
}
