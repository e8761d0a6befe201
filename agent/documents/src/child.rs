//! The process that parses one document. It gives up its rights before it reads a byte.

use std::{
    fs,
    io::{self, Read, Write},
    panic,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, RestrictionStatus, Ruleset, RulesetAttr, RulesetError, Scope,
};
use rustix::process::{DumpableBehavior, Resource, Rlimit, set_dumpable_behavior, setrlimit};

use crate::{FILE_BYTES, SECONDS, TEXT_BYTES, Unreadable, convert, warnings};

const MEMORY_BYTES: u64 = 1 << 30;

/// Reads a document from standard input, and prints its text or why it has none, as JSON.
pub fn serve() -> io::Result<()> {
    confine()?;
    let mut bytes = Vec::new();
    let answer = match io::stdin().take(FILE_BYTES + 1).read_to_end(&mut bytes) {
        Ok(count) if count as u64 > FILE_BYTES => Err(Unreadable::FileTooLarge),
        Ok(_) => parse(&bytes),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(Unreadable::OutOfMemory),
        Err(error) => return Err(error),
    };
    let mut output = io::stdout();
    output.write_all(&serde_json::to_vec(&answer)?)?;
    output.flush()
}

fn parse(bytes: &[u8]) -> Result<String, Unreadable> {
    warnings::collect();
    let converted = panic::catch_unwind(|| convert::to_markdown(bytes))
        .map_err(|_| Unreadable::Damaged("its parser failed".into()))?;
    match (converted, warnings::first()) {
        (Ok(text), _) if text.len() > TEXT_BYTES => Err(Unreadable::TextTooLong),
        (Ok(text), Some(warning)) => Ok(format!(
            "[Part of this file could not be read, so text may be missing: {warning:.200}]\n{text}"
        )),
        (Err(Unreadable::NoText), Some(warning)) => Err(Unreadable::Damaged(warning)),
        (converted, _) => converted,
    }
}

fn confine() -> io::Result<()> {
    // The agent's commands run as the same user, and the document may be someone else's.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let container_limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    lower(Resource::Data, memory_limit(&container_limit))?;
    lower(Resource::Core, 0)?;
    // The parent's clock runs out first. This ends a process whose parent has died.
    lower(Resource::Cpu, 2 * SECONDS)?;
    deny_files_and_network().map_err(io::Error::other)?;
    Ok(())
}

/// Kubernetes kills all of a container that passes its limit, so a document gets half at most.
fn memory_limit(container_limit: &str) -> u64 {
    match container_limit.trim().parse::<u64>() {
        Ok(bytes) => MEMORY_BYTES.min(bytes / 2),
        Err(_) => MEMORY_BYTES,
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let inherited = rustix::process::getrlimit(resource).current;
    let limit = Some(limit.min(inherited.unwrap_or(u64::MAX)));
    let both = Rlimit {
        current: limit,
        maximum: limit,
    };
    Ok(setrlimit(resource, both)?)
}

/// On a kernel without Landlock this does nothing, and the other limits still hold.
fn deny_files_and_network() -> Result<RestrictionStatus, RulesetError> {
    const NEWEST: ABI = ABI::V10;
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .restrict_self()
}

#[test]
fn a_document_gets_half_of_a_small_container() {
    assert_eq!(memory_limit("268435456\n"), 128 << 20);
    for roomy in ["max\n", "", "8589934592\n"] {
        assert_eq!(memory_limit(roomy), MEMORY_BYTES);
    }
}
