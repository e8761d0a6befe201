//! Reads the files that a person names, and sends them to the gateway.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cadre_protocol::files::{FILE_MEBIBYTES, FILES_AN_ISSUE, check_size, safe_name};
use reqwest::{
    Method,
    multipart::{Form, Part},
};
use serde_json::Value;

use super::{delete, listing::Attachment};
use crate::{connect::Company, issue::Named};

#[derive(clap::Args)]
pub(crate) struct Attach {
    /// A file of up to 10 MiB for the agent to work with. May be repeated.
    #[arg(long = "attach", value_name = "FILE")]
    paths: Vec<PathBuf>,
}

struct LocalFile {
    name: String,
    bytes: Vec<u8>,
}

impl LocalFile {
    fn read(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "it is a folder; put it into an archive");
        let name = safe_name(&path.to_string_lossy())?;
        let past_the_limit = ((FILE_MEBIBYTES as u64) << 20) + 1;
        let mut bytes = Vec::new();
        let mut start = File::open(path)?.take(past_the_limit);
        start.read_to_end(&mut bytes)?;
        check_size(bytes.len())?;
        Ok(Self { name, bytes })
    }

    async fn send(self, company: &Company, route: &[&str]) -> Result<Attachment> {
        let part = Part::bytes(self.bytes).file_name(self.name.clone());
        let path = [&["api", "companies", &company.namespace], route].concat();
        let request = company.request_at(Method::POST, &path);
        let request = request.multipart(Form::new().part("file", part));
        let stored = company.json(request).await;
        stored.with_context(|| format!("cannot attach {}", self.name))
    }
}

impl Attach {
    pub(super) fn of(paths: Vec<PathBuf>) -> Self {
        Self { paths }
    }

    /// Reads all the files, so that none is sent if one is bad.
    fn read(&self) -> Result<Vec<LocalFile>> {
        ensure!(
            self.paths.len() <= FILES_AN_ISSUE,
            "an Issue has at most {FILES_AN_ISSUE} files; put several into one archive"
        );
        let mut files = Vec::<LocalFile>::new();
        for path in &self.paths {
            let failed = || format!("cannot attach {}", path.display());
            let file = LocalFile::read(path).with_context(failed)?;
            ensure!(
                files.iter().all(|other| other.name != file.name),
                "two of the files are named {}; rename one",
                file.name
            );
            files.push(file);
        }
        Ok(files)
    }

    /// Attaches the files to an Issue that exists, and prints a line for each.
    pub(crate) async fn add_to(&self, named: &Named) -> Result<()> {
        let files = self.read()?;
        if files.is_empty() {
            return Ok(());
        }
        let company = named.target.company().await?;
        let issue = &named.issue;
        let id = company.id(issue);
        for file in files {
            let stored = file.send(&company, &["issues", &id, "attachments"]).await?;
            let (name, version) = (stored.original_filename, stored.version);
            writeln!(io::stdout(), "issue/{issue} has {name}, version {version}")?;
        }
        Ok(())
    }

    /// Uploads the files, and then files the Issue `new` with them. Returns that Issue.
    pub(crate) async fn file_with(&self, company: &Company, mut new: Value) -> Result<Value> {
        let files = self.read()?;
        let mut ids = Vec::new();
        for file in files {
            match file.send(company, &["attachments"]).await {
                Ok(upload) => ids.push(upload.id),
                Err(error) => {
                    for id in &ids {
                        // The gateway deletes what is left after an hour.
                        let _ = delete(company, id).await;
                    }
                    return Err(error);
                }
            }
        }
        new["attachmentIds"] = ids.into();
        let path = ["companies", &company.namespace, "issues"];
        company.api(Method::POST, &path, new).await
    }
}
