//! `cadre issue attach`, `get` and `detach`, and the flag `--attach`.

mod listing;
mod upload;

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use cadre_protocol::files::safe_name;
use reqwest::Method;
use serde_json::json;

use self::listing::Attachment;
pub(super) use self::{listing::Listing, upload::Attach};
use super::Named;
use crate::{
    connect::{Company, check_status},
    output::{Format, harmless},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Attach files, which the Issue's next run gets. This wakes nobody, while `comment --attach` does.
    Attach {
        #[command(flatten)]
        issue: Named,
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List an Issue's files and what its parts delivered, or save one of the files.
    Get(Get),
    /// Delete a file of an Issue, with all its versions.
    Detach {
        #[command(flatten)]
        issue: Named,
        file: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Get {
    #[command(flatten)]
    issue: Named,
    /// The file to save in the current folder. A part's file may be named as PART/FILE.
    file: Option<String>,
    /// Save it as this file or in this folder instead. `-` is standard output.
    #[arg(long, value_name = "PATH", requires = "file")]
    to: Option<PathBuf>,
    /// Replace a file that exists.
    #[arg(long, requires = "file")]
    force: bool,
    /// Take this version [default: the latest]
    #[arg(long, value_name = "NUMBER", requires = "file")]
    file_version: Option<i32>,
    /// The format of the list.
    #[arg(short, long, value_enum, default_value_t, conflicts_with = "file")]
    output: Format,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Attach { issue, files } => Attach::of(files).add_to(&issue).await,
            Self::Get(get) => get.run().await,
            Self::Detach { issue, file } => detach(&issue, &file).await,
        }
    }
}

impl Get {
    async fn run(self) -> Result<()> {
        let company = self.issue.target.company().await?;
        let listing = Listing::fetch(&company, &self.issue.issue).await?;
        let Some(name) = &self.file else {
            let rows = listing.rows();
            if rows.is_empty() && matches!(self.output, Format::Text) {
                let issue = &self.issue.issue;
                return Ok(writeln!(io::stdout(), "issue/{issue} has no files")?);
            }
            return self.output.print(&listing, || rows);
        };
        let file = listing.find(name, self.file_version)?;
        let bytes = download(&company, file).await?;
        if self.to.as_deref() == Some(Path::new("-")) {
            return Ok(io::stdout().write_all(&bytes)?);
        }
        let path = destination(self.to, &file.original_filename)?;
        save(&path, &bytes, self.force)?;
        let shown = harmless(&path.display().to_string());
        Ok(writeln!(io::stdout(), "saved {shown}")?)
    }
}

async fn download(company: &Company, file: &Attachment) -> Result<Vec<u8>> {
    let request = company.request_at(Method::GET, &["api", "attachments", &file.id, "content"]);
    let sent = request.send().await;
    let response = check_status(sent.with_context(|| company.unreachable())?).await?;
    let bytes = response.bytes().await.context("the file broke off")?;
    ensure!(
        cadre_receipts::digest(&bytes) == file.sha256,
        "the file that arrived has another SHA-256 than the one that was stored; try again"
    );
    Ok(bytes.into())
}

/// The name comes from the gateway, so it is made safe here too.
fn destination(to: Option<PathBuf>, name: &str) -> Result<PathBuf> {
    let name = safe_name(name)?;
    Ok(match to {
        Some(folder) if folder.is_dir() => folder.join(name),
        Some(path) => path,
        None => name.into(),
    })
}

/// Writes the file whole or not at all, and follows no link that has its name.
fn save(path: &Path, bytes: &[u8], force: bool) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    let absolute = std::path::absolute(path).with_context(failed)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(absolute.parent().with_context(failed)?)
        .with_context(failed)?;
    file.write_all(bytes).with_context(failed)?;
    let saved = if force {
        file.persist(path)
    } else {
        file.persist_noclobber(path)
    };
    match saved.map_err(|failure| failure.error) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => bail!(
            "{} exists; add --force to replace it, or --to PATH",
            path.display()
        ),
        saved => saved.map(drop).with_context(failed),
    }
}

async fn delete(company: &Company, id: &str) -> Result<()> {
    let path = ["attachments", id];
    company.api(Method::DELETE, &path, json!({})).await?;
    Ok(())
}

async fn detach(named: &Named, name: &str) -> Result<()> {
    let company = named.target.company().await?;
    let issue = &named.issue;
    let listing = Listing::fetch(&company, issue).await?;
    let name = safe_name(name)?;
    let versions = listing.versions_of(&name);
    ensure!(
        !versions.is_empty(),
        "issue/{issue} has no file {name} of its own; `cadre issue get {issue}` lists them"
    );
    for version in versions {
        delete(&company, &version.id).await?;
    }
    Ok(writeln!(
        io::stdout(),
        "issue/{issue} no longer has {name}"
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_gateway_stays_in_the_folder() {
        assert_eq!(
            destination(None, "../../a.txt").unwrap(),
            Path::new("a.txt")
        );
        assert!(destination(None, "..").is_err());
    }

    #[test]
    fn a_file_is_replaced_only_by_force_and_never_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("target");
        let link = folder.path().join("link");
        save(&target, b"mine", false).unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();

        let refusal = save(&link, b"theirs", false).unwrap_err();
        assert!(refusal.to_string().contains("--force"));
        save(&link, b"theirs", true).unwrap();
        assert_eq!(std::fs::read(&link).unwrap(), b"theirs");
        assert_eq!(std::fs::read(&target).unwrap(), b"mine");
    }
}
