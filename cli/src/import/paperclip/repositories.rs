//! The workspaces of a package's projects, as Repositories.

use serde_json::{Value, json};

use crate::{
    import::{address::address, report::Secret, setting::Setting},
    manifest,
};

struct Repository {
    name: String,
    url: String,
    base_branch: Option<String>,
}

/// A project's name for a Repository.
struct Workspace {
    project: String,
    key: String,
    repository: String,
}

#[derive(Default)]
pub(super) struct Repositories {
    all: Vec<Repository>,
    workspaces: Vec<Workspace>,
}

/// Returns the HTTPS address that an SSH address has on the usual forges.
fn https_for_ssh(url: &str) -> Option<String> {
    let (authority, path) = match url.strip_prefix("ssh://") {
        Some(rest) => rest.split_once('/')?,
        None if url.contains("://") => return None,
        None => url
            .split_once(':')
            .filter(|(authority, _)| authority.contains('@'))?,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    Some(format!("https://{host}/{}", path.trim_start_matches('/')))
}

fn clone_url(setting: Setting) -> Option<String> {
    let given = setting.value().as_str().unwrap_or_default().trim();
    if let Some(url) = https_for_ssh(given) {
        setting.report().note(format_args!(
            "{} is now {url}, since Cadre does not use SSH.",
            setting.path
        ));
        setting.ignore();
        return Some(url);
    }
    if !given.starts_with("http") {
        setting.ignore();
        return None;
    }
    address(setting)
}

impl Repositories {
    /// Returns the name of the Repository, which several workspaces may share.
    fn add(&mut self, mut workspace: Setting) -> Option<String> {
        let Some(url) = clone_url(workspace.take("repoUrl")) else {
            workspace.leave(
                "it has no HTTP or SSH repoUrl, and a pod has no folder of this machine; see \
                 `cadre repo add`",
            );
            return None;
        };
        workspace.ignore_fields(&["name", "sourceType", "visibility"]);
        let branch = workspace
            .take("defaultRef")
            .or(workspace.take("repoRef"))
            .text();
        let base_branch = branch.map(|branch| {
            branch
                .trim_start_matches("refs/heads/")
                .trim_start_matches("origin/")
                .to_owned()
        });
        let is_same = |known: &&Repository| known.url == url && known.base_branch == base_branch;
        if let Some(known) = self.all.iter().find(is_same) {
            return Some(known.name.clone());
        }
        let last = url.rsplit('/').next()?.trim_end_matches(".git");
        let taken = self.all.iter().map(|known| known.name.clone());
        let wanted = Vec::from_iter(taken.chain([manifest::label(last, "repository", 50)]));
        let name = manifest::labels(&wanted, "repository", 54).pop()?;
        let report = workspace.report();
        let token = Secret::Elsewhere(format!("a token that may push to {url}"));
        report.credential(&format!("repo-{name}"), "token", token);
        report.note(
            "Every agent may push its Issue's branch to each Repository, and a merge waits for an \
             Approval. Narrow `agents`, and set `forge` for a server of your own.",
        );
        self.all.push(Repository {
            name: name.clone(),
            url,
            base_branch,
        });
        Some(name)
    }

    /// Reads a project's `workspaces`, and returns the name of its primary Repository.
    pub(super) fn read(&mut self, project: &str, workspaces: Setting) -> Option<String> {
        let keyed = if workspaces.is_object() {
            workspaces.entries()
        } else {
            let named =
                |item: Setting| (item.peek("name").as_str().unwrap_or_default().into(), item);
            workspaces.items().into_iter().map(named).collect()
        };
        let mut primary = None;
        for (key, mut workspace) in keyed {
            let is_primary = workspace.take("isPrimary").flag() == Some(true);
            let Some(repository) = self.add(workspace) else {
                continue;
            };
            if is_primary || primary.is_none() {
                primary = Some(repository.clone());
            }
            self.workspaces.push(Workspace {
                project: project.into(),
                key,
                repository,
            });
        }
        primary
    }

    /// Returns the Repository that a task's `projectWorkspaceKey` stands for.
    pub(super) fn find(&self, project: Option<&str>, key: Setting) -> Option<String> {
        let is_meant =
            |known: &&Workspace| Some(&*known.project) == project && *key.value() == known.key;
        let Some(workspace) = self.workspaces.iter().find(is_meant) else {
            key.leave("its project has no such Repository; set the Issue's repository");
            return None;
        };
        key.ignore();
        Some(workspace.repository.clone())
    }

    pub(super) fn manifests(&self) -> Vec<Value> {
        let manifest = |Repository {
                            name,
                            url,
                            base_branch,
                        }: &Repository| {
            let spec = json!({
                "url": url,
                "secretRef": {"name": format!("repo-{name}")},
                "agents": ["*"],
                "baseBranch": base_branch,
            });
            manifest::of("Repository", name, spec)
        };
        self.all.iter().map(manifest).collect()
    }
}

#[test]
fn an_ssh_address_becomes_https() {
    for url in [
        "git@a.example:acme/web.git",
        "ssh://git@a.example:2222/acme/web.git",
    ] {
        assert_eq!(
            https_for_ssh(url).unwrap(),
            "https://a.example/acme/web.git"
        );
    }
    for url in ["https://sam:word@a.example/web", "/home/sam/web", r"C:\web"] {
        assert_eq!(https_for_ssh(url), None);
    }
}
