//! What a fake forge knows, in a form that is the same for every forge.

use std::{collections::BTreeMap, fs, path::PathBuf};

use axum::response::Response;
use serde_json::Value;

use super::{
    Trouble,
    call::{Call, refuse},
    issues::Issue,
};
use crate::{
    forges::{Kind, Person, Place, State, git},
    scratch,
};

pub(super) struct Store {
    pub(super) kind: Kind,
    pub(super) url: String,
    pub(super) logs_url: String,
    /// This is the bare repository.
    pub(super) folder: PathBuf,
    pub(super) tokens: BTreeMap<String, Grant>,
    pub(super) is_revoked: bool,
    pub(super) pulls: Vec<Pull>,
    pub(super) issues: Vec<Issue>,
    pub(super) notes: Vec<Note>,
    pub(super) checks: Vec<Check>,
    pub(super) trouble: Option<Trouble>,
    pub(super) troubled_requests: usize,
    pub(super) loses_next_answer: bool,
    pub(super) complaints: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Grant {
    Everything,
    /// An App's token has these permissions, such as `{"contents": "read"}`.
    Only(Value),
}

#[derive(Clone)]
pub(super) struct Pull {
    pub(super) number: usize,
    pub(super) branch: String,
    pub(super) base: String,
    pub(super) title: String,
    pub(super) body: String,
    pub(super) state: State,
    /// Once it has ended, it no longer follows its branch.
    last_head: Option<String>,
    /// The forge has looked for conflicts at this commit.
    examined_head: Option<String>,
    pub(super) merge: Option<Merge>,
}

#[derive(Clone)]
pub(super) struct Merge {
    pub(super) commit: String,
    pub(super) by: Person,
    pub(super) is_squashed: bool,
}

#[derive(Clone)]
pub(super) struct Note {
    pub(super) id: usize,
    pub(super) pull: usize,
    pub(super) by: Person,
    pub(super) kind: NoteKind,
    pub(super) body: String,
}

#[derive(Clone, Copy)]
pub(super) enum NoteKind {
    Comment,
    OnLine { review: usize, place: Place },
    ChangesRequested,
    Approved,
}

pub(super) struct Check {
    pub(super) id: usize,
    pub(super) commit: String,
    pub(super) passed: bool,
    pub(super) log: String,
}

#[derive(Debug)]
pub(super) enum NotOpened {
    NoSuchBranch,
    /// The branch has an open pull request of this number.
    Exists(usize),
}

#[derive(Debug)]
pub(super) enum NotMerged {
    NotOpen,
    HeadMoved,
    Conflict,
}

impl Grant {
    /// `level` is `read` or `write`, and who may write may read.
    pub(super) fn covers(&self, permission: &str, level: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(granted) => granted[permission] == level || granted[permission] == "write",
        }
    }
}

impl Note {
    /// Each note is a second later than the one before.
    pub(super) fn time(&self) -> String {
        format!("2026-01-01T00:{:02}:{:02}Z", self.id / 60, self.id % 60)
    }
}

impl Store {
    pub(super) fn new(kind: Kind, url: String, logs_url: String) -> Self {
        let folder = scratch("forge").join("acme/web.git");
        fs::create_dir_all(&folder).unwrap();
        git(&folder, &["init", "--bare", "--initial-branch=main"]).unwrap();
        git(&folder, &["config", "uploadpack.allowFilter", "true"]).unwrap();
        let mut tokens = BTreeMap::new();
        if kind != Kind::GithubApp {
            let token = format!("token-{:032x}", rand::random::<u128>());
            tokens.insert(token, Grant::Everything);
        }
        Self {
            kind,
            url,
            logs_url,
            folder,
            tokens,
            is_revoked: false,
            pulls: Vec::new(),
            issues: Vec::new(),
            notes: Vec::new(),
            checks: Vec::new(),
            trouble: None,
            troubled_requests: 0,
            loses_next_answer: false,
            complaints: Vec::new(),
        }
    }

    pub(super) fn grant(&self, token: &str) -> Option<Grant> {
        self.tokens.get(token).filter(|_| !self.is_revoked).cloned()
    }

    pub(super) fn complain(&mut self, call: &Call, status: u16, message: &str) -> Response {
        let complaint = format!("{} {}: {message}", call.method, call.url.path());
        self.complaints.push(complaint);
        refuse(status, message)
    }

    pub(super) fn unknown_route(&mut self, call: &Call) -> Response {
        self.complain(call, 404, "the fake has no such route")
    }

    pub(super) fn branch_head(&self, branch: &str) -> Option<String> {
        let name = format!("refs/heads/{branch}");
        git(&self.folder, &["rev-parse", "--verify", &name]).ok()
    }

    pub(super) fn head(&self, pull: &Pull) -> String {
        let head = pull.last_head.clone();
        head.or_else(|| self.branch_head(&pull.branch)).unwrap()
    }

    pub(super) fn pull(&self, number: &str) -> Option<Pull> {
        let mut pulls = self.pulls.iter();
        pulls
            .find(|pull| pull.number.to_string() == number)
            .cloned()
    }

    pub(super) fn open(
        &mut self,
        branch: String,
        base: String,
        title: String,
        body: String,
    ) -> Result<Pull, NotOpened> {
        if self.branch_head(&branch).is_none() || self.branch_head(&base).is_none() {
            return Err(NotOpened::NoSuchBranch);
        }
        let is_same =
            |pull: &&Pull| pull.state == State::Open && pull.branch == branch && pull.base == base;
        if let Some(pull) = self.pulls.iter().find(is_same) {
            return Err(NotOpened::Exists(pull.number));
        }
        let pull = Pull {
            number: self.pulls.len() + 1,
            branch,
            base,
            title,
            body,
            state: State::Open,
            last_head: None,
            examined_head: None,
            merge: None,
        };
        self.pulls.push(pull.clone());
        Ok(pull)
    }

    /// Forges look for conflicts in the background, so the first to ask about a commit gets `None`.
    pub(super) fn has_conflict(&mut self, pull: &Pull) -> Option<bool> {
        let head = self.head(pull);
        let examined = &mut self.pulls[pull.number - 1].examined_head;
        let was_examined = examined.replace(head.clone()) == Some(head);
        was_examined.then(|| self.merged_tree(pull).is_none())
    }

    fn merged_tree(&self, pull: &Pull) -> Option<String> {
        let arguments = ["merge-tree", "--write-tree", &pull.base, &self.head(pull)];
        git(&self.folder, &arguments).ok()
    }

    pub(super) fn diff(&self, pull: &Pull) -> String {
        let range = format!("{}...{}", pull.base, self.head(pull));
        git(&self.folder, &["diff", &range]).unwrap() + "\n"
    }

    /// Returns the new commit of the base branch.
    pub(super) fn merge(
        &mut self,
        number: usize,
        by: Person,
        expected_head: Option<&str>,
        is_squashed: bool,
    ) -> Result<String, NotMerged> {
        let pull = self.pulls[number - 1].clone();
        let head = self.head(&pull);
        if pull.state != State::Open {
            return Err(NotMerged::NotOpen);
        }
        if expected_head.is_some_and(|expected| expected != head) {
            return Err(NotMerged::HeadMoved);
        }
        let tree = self.merged_tree(&pull).ok_or(NotMerged::Conflict)?;
        let mut arguments = vec!["commit-tree", &tree, "-m", &pull.title, "-p", &pull.base];
        if !is_squashed {
            arguments.extend(["-p", &head]);
        }
        let commit = git(&self.folder, &arguments).unwrap();
        let base = format!("refs/heads/{}", pull.base);
        git(&self.folder, &["update-ref", &base, &commit]).unwrap();
        self.end(number, State::Merged);
        self.pulls[number - 1].merge = Some(Merge {
            commit: commit.clone(),
            by,
            is_squashed,
        });
        Ok(commit)
    }

    pub(super) fn end(&mut self, number: usize, state: State) {
        let head = self.head(&self.pulls[number - 1]);
        let pull = &mut self.pulls[number - 1];
        pull.last_head = Some(head);
        pull.state = state;
    }

    pub(super) fn add_note(&mut self, pull: usize, by: Person, kind: NoteKind, body: &str) -> Note {
        let note = Note {
            id: self.notes.len() + 1,
            pull,
            by,
            kind,
            body: body.into(),
        };
        self.notes.push(note.clone());
        note
    }

    pub(super) fn notes_on(&self, pull: &Pull) -> Vec<&Note> {
        let notes = self.notes.iter();
        notes.filter(|note| note.pull == pull.number).collect()
    }

    /// A check that ran again counts with its last result.
    pub(super) fn check_of(&self, commit: &str) -> Option<&Check> {
        self.checks.iter().rfind(|check| check.commit == commit)
    }

    pub(super) fn check(&self, id: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.id.to_string() == id)
    }
}
