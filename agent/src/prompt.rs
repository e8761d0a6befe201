//! The system prompt. It holds no clock, so that a provider can cache it.

use std::path::Path;

use cadre_protocol::{Persona, Run};

use crate::workspace;

const FILES: [&str; 5] = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "TOOLS.md"];
const PRIVATE_FILES: [&str; 1] = ["MEMORY.md"];
const FILE_BYTES: usize = 20_000;

/// The workspace files that go into the prompt. Missing and blank ones are left out.
pub(crate) fn read_files(root: &Path, shared_audience: bool) -> Vec<(&'static str, String)> {
    let names = FILES.into_iter().chain(PRIVATE_FILES.into_iter().filter(|_| !shared_audience));
    let read = |name| {
        let bytes = workspace::read(&root.join(name)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        (!text.is_empty()).then_some((name, text))
    };
    names.filter_map(read).collect()
}

pub(crate) fn system(run: &Run, files: &[(&str, String)]) -> String {
    let Persona { name, emoji, position, capabilities, company, manager } = &run.persona;
    let part =
        |before: &str, text: &Option<String>| text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default();
    let mut prompt = format!(
        "You are {name}{}, {}{}{}.{}",
        part(" ", emoji),
        position.as_deref().unwrap_or("an assistant"),
        part(" at ", company),
        part(". You report to ", manager),
        part("\nWhat you are good for: ", capabilities),
    );
    if run.model.as_ref().is_some_and(|model| model.tools) && !run.tools.is_empty() {
        prompt += "\nYour tools work in a workspace folder that is kept between conversations.";
    }
    for (name, text) in files {
        // What a manifest says is bounded by its schema, and is meant whole.
        let text = if run.workspace.files.contains_key(*name) { text.into() } else { shorten(text, FILE_BYTES) };
        prompt += &format!("\n\n## {name}\n\n{text}");
    }
    for text in run.input.instructions.iter().filter(|text| !text.trim().is_empty()) {
        prompt += &format!("\n\n## From the sender of this message\n\n{text}");
    }
    if let Some(budget) = &run.low_budget {
        prompt += &format!(
            "\n\n## Budget\n\nThe budget {budget} is nearly spent, and your work stops when it is. \
             Put the most important work first, and keep it short."
        );
    }
    prompt
}

/// Keeps the start and the end of a text that is longer than `bytes`.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes * 3 / 4), text.ceil_char_boundary(text.len() - bytes / 4));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}
