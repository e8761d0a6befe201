//! Searches and reads the agent's memory, which is plain Markdown.

mod index;
mod sources;
mod terms;
mod vectors;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use cadre_protocol::Run;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::index::{Chunk, Notes};
use crate::{
    environment::ToolEnvironment,
    files::{Excerpt, Files},
    gateway::Gateway,
    guest,
    sandbox::{Sandbox, SandboxPolicy},
    volume::Volume,
};

const SNIPPET_CHARS: usize = 700;

pub(crate) struct Search {
    pub(crate) query: String,
    pub(crate) max_results: Option<usize>,
    pub(crate) min_score: Option<f32>,
}

/// Describes a hit by the part of its chunk from the line that has most of the terms.
fn describe(score: f32, chunk: &Chunk, wanted: &[String]) -> Value {
    let lines = Vec::from_iter(chunk.text.split_inclusive('\n'));
    let has = |line: &str| {
        index::terms(line)
            .iter()
            .filter(|term| wanted.contains(term))
            .count()
    };
    let best = (0..lines.len())
        .rev()
        .max_by_key(|place| has(lines[*place]))
        .unwrap_or(0);
    let first = if chunk.text.chars().count() <= SNIPPET_CHARS {
        0
    } else {
        best
    };
    let snippet = format!("{:.SNIPPET_CHARS$}", lines[first..].concat().trim_end());
    let start = chunk.line + first;
    let score = (f64::from(score) * 100.0).round() / 100.0;
    json!({
        "path": chunk.path,
        "startLine": start,
        "endLine": start + snippet.lines().count().saturating_sub(1),
        "score": score,
        "snippet": snippet,
    })
}

/// Says where a run's index is, and what is confined while its sources are read.
struct Index {
    folder: PathBuf,
    sandbox: Sandbox,
}

impl Index {
    /// A guest's index has never held another person's words. Guests who have no notes share one.
    fn of(volume: &Volume, run: &Run, environment: &ToolEnvironment) -> io::Result<Self> {
        let Some(guest) = &run.guest else {
            return Ok(Self {
                folder: volume.root.join("index/private"),
                sandbox: Sandbox::default(),
            });
        };
        let has_notes = sources::notes(environment).next().is_some();
        let own = volume.guest_index(&if has_notes {
            guest::name(guest)
        } else {
            "shared".into()
        });
        fs::create_dir_all(&own)?;
        let collections = run
            .setup
            .collections
            .iter()
            .filter_map(|collection| collection.path.as_ref());
        let collections =
            collections.map(|path| volume.workspace.join(path).components().collect());
        // The guest's shell could swap a note for a link between the moment that it is listed and
        // that it is read.
        let sandbox = Sandbox::new(SandboxPolicy {
            readable: collections.chain([environment.notes.clone()]).collect(),
            writable: vec![own.clone()],
            hidden: environment.hidden.clone(),
            hides_processes: true,
            ..SandboxPolicy::default()
        });
        Ok(Self {
            folder: own.join("text"),
            sandbox,
        })
    }
}

pub(crate) struct Memory {
    volume: Arc<Volume>,
    gateway: Gateway,
    /// This is held while an index changes.
    indexing: Arc<Mutex<()>>,
}

impl Memory {
    pub(crate) fn new(volume: Arc<Volume>, gateway: Gateway) -> Self {
        Self {
            volume,
            gateway,
            indexing: Arc::default(),
        }
    }

    pub(crate) async fn search(
        &self,
        run: &Run,
        environment: &ToolEnvironment,
        Search {
            query,
            max_results,
            min_score,
        }: Search,
    ) -> io::Result<String> {
        let query = format!("{query:.1000}");
        let count = max_results.filter(|count| *count > 0).unwrap_or(6).min(50);
        let indexing = self.indexing.clone().lock_owned().await;
        let Index { folder, sandbox } = Index::of(&self.volume, run, environment)?;
        let files = sources::of(&self.volume, &self.gateway, run, environment).await?;
        let cache = folder.with_extension("vectors");
        let asked = query.clone();
        let is_hybrid = run.setup.embedding.is_some();
        let look = move || -> tantivy::Result<_> {
            let notes = Notes::open(&folder, &files)?;
            Ok((
                notes.search(&asked, 4 * count)?,
                if is_hybrid { notes.all()? } else { Vec::new() },
                indexing,
            ))
        };
        let (mut hits, all, _indexing) = sandbox
            .run(false, move || look().map_err(io::Error::other))
            .await?;

        let mut answer = json!({});
        if let Some(model) = run.setup.embedding.as_ref().filter(|_| !all.is_empty()) {
            match vectors::cosines(&self.gateway, run, model, &cache, &query, &all).await {
                Ok(cosines) => {
                    let by_words = |chunk: &Chunk| {
                        hits.iter()
                            .find(|(_, hit)| hit == chunk)
                            .map_or(0.0, |(score, _)| *score)
                    };
                    // An exact name or number that the model sees no meaning in must still be
                    // found.
                    let score =
                        |cosine: f32, words: f32| (0.7 * cosine + 0.3 * words).max(0.4 * words);
                    hits = cosines
                        .into_iter()
                        .zip(all)
                        .map(|(cosine, chunk)| (score(cosine, by_words(&chunk)), chunk))
                        .collect();
                    hits.sort_by(|a, b| b.0.total_cmp(&a.0));
                }
                Err(error) => {
                    answer["note"] = json!(format!(
                        "By keywords alone, since embedding failed: {error}"
                    ))
                }
            }
        }
        let wanted = index::terms(&query);
        let good = hits
            .iter()
            .filter(|(score, _)| *score >= min_score.unwrap_or(0.35));
        answer["results"] = good
            .take(count)
            .map(|(score, chunk)| describe(*score, chunk, &wanted))
            .collect();
        Ok(answer.to_string())
    }

    pub(crate) async fn get(
        &self,
        run: &Run,
        environment: &ToolEnvironment,
        read: Excerpt,
        limit: usize,
    ) -> io::Result<String> {
        let _indexing = self.indexing.lock().await;
        let file = sources::of(&self.volume, &self.gateway, run, environment)
            .await?
            .remove(read.path.trim_start_matches("./"));
        let file = file.ok_or_else(|| {
            io::Error::other(format!(
                "{} is not among the notes that this conversation may read",
                read.path
            ))
        })?;
        let files = Files {
            root: file.parent().unwrap_or(&file).into(),
            ..Files::default()
        };
        let path = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        let read = Excerpt {
            path,
            limit: read.limit.or(Some(120)),
            ..read
        };
        Index::of(&self.volume, run, environment)?
            .sandbox
            .run(false, move || files.read(read, limit))
            .await
    }
}

pub(crate) async fn add_to_today(
    environment: &ToolEnvironment,
    run: &Run,
    notes: String,
) -> io::Result<()> {
    if notes.trim().is_empty() {
        return Ok(());
    }
    let files = Files {
        root: environment.notes.clone(),
        ..Files::default()
    };
    let name = format!("memory/{}.md", run.setup.today);
    let append = move || {
        let path = files.writable(&name)?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        writeln!(
            File::options().append(true).create(true).open(path)?,
            "\n{}",
            notes.trim()
        )
    };
    environment.sandbox.run(false, append).await
}
