//! Fetches the files of a run's Issue, and says in the wake where they are.

mod shelf;

use std::{borrow::Cow, io};

use cadre_protocol::{
    AdapterKind, Failure, Run,
    files::{IssueFile, content_path, readable_size},
};
use reqwest::StatusCode;

pub(crate) use self::shelf::FOLDER;
use self::shelf::Shelf;
use crate::{environment::ToolEnvironment, gateway::Gateway};

/// Issues' files may take this much of the volume, and no more than the part of it below.
const MOST_BYTES: u64 = 512 << 20;
const VOLUME_SHARE: u64 = 4;

/// Places the files, and adds their list to the run's message.
pub(crate) async fn place(
    gateway: &Gateway,
    environment: &ToolEnvironment,
    run: &mut Cow<'_, Run>,
) -> Result<(), Failure> {
    let given = &run.issue_files;
    if given.files.is_empty() && given.links.is_empty() {
        return Ok(());
    }
    let placing = Placing {
        gateway,
        environment,
        run,
    };
    let mut list = String::from("These files and links belong to the work:");
    for line in placing.lines().await? {
        list += &format!("\n- {line}");
    }
    for link in &given.links {
        let (title, url, issue) = (&link.title, &link.url, &link.issue);
        list += &format!("\n- {title}: {url} (delivered on {issue})");
    }
    if given.left_out > 0 {
        list += &format!("\n- {} more, which are left out", given.left_out);
    }
    insert_before_moves(&mut run.to_mut().input.text, &list);
    Ok(())
}

/// A wake's last paragraph has the agent's moves, and must stay last.
fn insert_before_moves(wake: &mut String, paragraph: &str) {
    let place = wake.rfind("\n\n").unwrap_or(wake.len());
    wake.insert_str(place, &format!("\n\n{paragraph}"));
}

fn origin(file: &IssueFile) -> String {
    let size = readable_size(file.size);
    match &file.agent {
        Some(agent) => format!("{size}, delivered by {agent}"),
        None => format!("{size}, attached by a person"),
    }
}

struct Placing<'a> {
    gateway: &'a Gateway,
    environment: &'a ToolEnvironment,
    run: &'a Run,
}

impl Placing<'_> {
    /// Returns a line for each file, which says where it is or why it is not there.
    async fn lines(&self) -> Result<Vec<String>, Failure> {
        let files = &self.run.issue_files.files;
        let adapter = self.run.adapter.as_ref();
        if adapter.is_some_and(|adapter| adapter.kind == AdapterKind::Http) {
            // Its program is on another machine.
            let line = |file: &IssueFile| {
                let route = content_path(&self.run.company, file.id);
                format!("{} ({}): GET {route}", file.name, origin(file))
            };
            return Ok(files.iter().map(line).collect());
        }

        let mut room = MOST_BYTES.min(self.environment.volume.size() / VOLUME_SHARE);
        let mut fitting = Vec::new();
        for file in files {
            if let Some(left) = room.checked_sub(file.size) {
                room = left;
                fitting.push(file.clone());
            }
        }
        let needed = fitting.clone();
        let cleared = self.on_shelf(move |shelf| shelf.clear_others(&needed, room));
        if let Err(error) = cleared.await {
            tracing::warn!(run = %self.run.id, %error, "cannot delete Issues' old files");
        }

        let mut lines = Vec::new();
        for file in files {
            let placed = if fitting.contains(file) {
                self.place_one(file).await?
            } else {
                Err(io::Error::other("this agent's volume is too small"))
            };
            lines.push(match placed {
                Ok(()) => format!("{} ({})", self.shown_path(file), origin(file)),
                Err(why) => format!("{} of {} is not here: {why}", file.name, file.issue),
            });
        }
        Ok(lines)
    }

    /// The outer error fails the run. The inner one is for the model to read.
    async fn place_one(&self, file: &IssueFile) -> Result<io::Result<()>, Failure> {
        let wanted = file.clone();
        let renewed = self.on_shelf(move |shelf| shelf.renew(&wanted)).await;
        if renewed.unwrap_or(false) {
            return Ok(Ok(()));
        }
        let Some(bytes) = self.fetch(file).await? else {
            return Ok(Err(io::Error::other("it is no longer kept")));
        };
        let file = file.clone();
        Ok(self.on_shelf(move |shelf| shelf.put(&file, &bytes)).await)
    }

    async fn fetch(&self, file: &IssueFile) -> Result<Option<Vec<u8>>, Failure> {
        let lost = |_| Failure::transient("GatewayLost", "the Issue's files cannot be fetched");
        let url = self.gateway.url.clone() + &content_path(&self.run.company, file.id);
        let request = self.gateway.http.get(url).bearer_auth(&self.run.key);
        let response = request.send().await.map_err(lost)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let response = response.error_for_status().map_err(lost)?;
        Ok(Some(response.bytes().await.map_err(lost)?.into()))
    }

    /// The shelf is in the run's own folder. In a worktree, the files would be committed.
    async fn on_shelf<T: Send + 'static>(
        &self,
        work: impl FnOnce(Shelf) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let shelf = Shelf::within(self.environment.own_folder.clone());
        let sandbox = &self.environment.sandbox;
        sandbox.run(false, move || work(shelf)).await
    }

    /// Returns a path that works from the run's working folder.
    fn shown_path(&self, file: &IssueFile) -> String {
        let path = shelf::path_of(file);
        let adapter = self.run.adapter.as_ref();
        let works_elsewhere = adapter.is_some_and(|adapter| adapter.cwd.is_some());
        if self.environment.worktree.is_some() || works_elsewhere {
            self.environment.own_folder.join(path).display().to_string()
        } else {
            path
        }
    }
}

#[test]
fn the_list_goes_before_the_last_paragraph() {
    let mut wake = String::from("Task\n\nNews\n\nMoves\nBegin.");
    insert_before_moves(&mut wake, "Files");
    assert_eq!(wake, "Task\n\nNews\n\nFiles\n\nMoves\nBegin.");
}
