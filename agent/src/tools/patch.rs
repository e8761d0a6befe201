//! Applies patches in the format that OpenAI's models are trained on. Nothing is written unless all
//! of a patch fits.

use std::{
    collections::BTreeMap,
    io::{Error, Result},
};

use crate::files::Files;

#[derive(Default)]
struct Hunk<'a> {
    /// This line comes before the hunk.
    after: Option<&'a str>,
    /// Each line comes with its sign.
    lines: Vec<(char, &'a str)>,
    at_end: bool,
}

fn hunks<'a>(lines: &[&'a str]) -> Result<Vec<Hunk<'a>>> {
    let mut hunks = vec![Hunk::default()];
    for line in lines {
        let last = hunks.len() - 1;
        match line.split_at_checked(1) {
            _ if let Some(rest) = line.strip_prefix("@@") => hunks.push(Hunk {
                after: Some(rest.trim()).filter(|line| !line.is_empty()),
                ..Hunk::default()
            }),
            _ if line.trim() == "*** End of File" => hunks[last].at_end = true,
            Some((sign @ (" " | "-" | "+"), text)) => hunks[last]
                .lines
                .push((sign.chars().next().unwrap_or(' '), text)),
            _ if line.is_empty() => hunks[last].lines.push((' ', "")),
            _ => {
                return Err(Error::other(format!(
                    "this line of a hunk begins with no space, - or +: {line:.80}"
                )));
            }
        }
    }
    Ok(hunks)
}

/// Returns `text` with the hunks in `lines` applied.
pub(crate) fn update(text: &str, lines: &[&str]) -> Result<String> {
    let hunks = hunks(lines)?;
    let (mark, body) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    let old = Vec::from_iter(body.lines());
    let mut new = Vec::new();
    let mut next = 0;
    // Models get the white space at the ends of lines wrong.
    let find = |wanted: &[&str], from: usize, at_end: bool| {
        let last = old.len().checked_sub(wanted.len())?;
        let ways: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
        ways.iter().find_map(|plain| {
            (if at_end { last.max(from) } else { from }..=last).find(|at| {
                old[*at..]
                    .iter()
                    .zip(wanted)
                    .all(|(a, b)| plain(a) == plain(b))
            })
        })
    };
    for hunk in hunks
        .iter()
        .filter(|hunk| hunk.after.is_some() || !hunk.lines.is_empty())
    {
        let missing = |line: &str| {
            Error::other(format!(
                "these lines are not there, or not in this order, from: {line:.80}"
            ))
        };
        let from = match hunk.after {
            Some(line) => find(&[line], next, false).ok_or_else(|| missing(line))? + 1,
            None => next,
        };
        let wanted = Vec::from_iter(
            hunk.lines
                .iter()
                .filter(|(sign, _)| *sign != '+')
                .map(|(_, line)| *line),
        );
        let start = match wanted.first() {
            None => {
                if hunk.after.is_some() {
                    from
                } else {
                    old.len()
                }
            }
            Some(first) => find(&wanted, from, hunk.at_end).ok_or_else(|| missing(first))?,
        };
        new.extend(&old[next..start]);
        next = start;
        for (sign, line) in &hunk.lines {
            new.extend(match sign {
                '+' => Some(*line),
                ' ' => Some(old[next]),
                _ => None,
            });
            next += usize::from(*sign != '+');
        }
    }
    new.extend(&old[next..]);
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let ends_line = !new.is_empty() && (body.is_empty() || body.ends_with('\n'));
    Ok(format!(
        "{mark}{}{}",
        new.join(newline),
        if ends_line { newline } else { "" }
    ))
}

pub(super) fn apply(files: &Files, input: &str) -> Result<String> {
    let lines = Vec::from_iter(input.trim().lines());
    let ["*** Begin Patch", body @ .., "*** End Patch"] = &lines[..] else {
        return Err(Error::other(
            "a patch begins with `*** Begin Patch` and ends with `*** End Patch`",
        ));
    };
    // `None` deletes the file.
    let mut changes = BTreeMap::<&str, Option<String>>::new();
    let header = |line: &'_ str| {
        ["*** Add File:", "*** Delete File:", "*** Update File:"]
            .into_iter()
            .find(|start| line.starts_with(start))
    };
    for section in body.chunk_by(|_, next| header(next).is_none()) {
        let kind = header(section[0]).ok_or_else(|| {
            Error::other(
                "each part begins with `*** Add File:`, `*** Delete File:` or `*** Update File:`",
            )
        })?;
        let path = section[0][kind.len()..].trim();
        let rest = &section[1..];
        let exists = changes
            .get(path)
            .map_or(files.writable(path)?.exists(), Option::is_some);
        let at = |error: Error| Error::other(format!("{path}: {error}; nothing was changed"));
        if exists == kind.contains("Add") {
            return Err(at(Error::other(if exists {
                "it exists"
            } else {
                "it does not exist"
            })));
        }
        if kind.contains("Delete") {
            changes.insert(path, None);
            continue;
        }
        let moved = rest
            .first()
            .and_then(|line| line.strip_prefix("*** Move to:"))
            .map(str::trim);
        let before = match changes.get(path) {
            Some(Some(text)) => text.clone(),
            _ if exists => files.text(path)?,
            _ => String::new(),
        };
        let after = update(&before, &rest[usize::from(moved.is_some())..]).map_err(at)?;
        if let Some(to) = moved
            && files.writable(to)?.exists()
            && to != path
        {
            return Err(at(Error::other("the file to move it to exists")));
        }
        files.ensure_takes_text(moved.unwrap_or(path))?;
        changes.extend([(path, None), (moved.unwrap_or(path), Some(after))]);
    }
    // All are saved before any is deleted, so that a file that is moved is always in one place or
    // both.
    for (path, text) in &changes {
        if let Some(text) = text {
            files.save(path, text)?;
        }
    }
    for (path, text) in &changes {
        let real = files.root.join(path);
        if text.is_none() && real.exists() {
            std::fs::remove_file(real)?;
        }
    }
    Ok(format!(
        "Changed: {}.",
        Vec::from_iter(changes.into_keys()).join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_applies_whole_or_not_at_all_and_keeps_line_endings() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files {
            root: folder.path().canonicalize().unwrap(),
            ..Files::default()
        };
        let patch =
            |body: &str| apply(&files, &format!("*** Begin Patch\n{body}\n*** End Patch\n"));
        files
            .save("a", "fn one\r\n  x\r\nfn two\r\n  x\r\n")
            .unwrap();
        files.save("gone", "").unwrap();
        let good = "*** Add File: b/c\n+new\n*** Delete File: gone\n*** Update File: a\n*** Move to: z\n@@ fn two\n-x\n+  y\n*** End of File";
        for bad in [
            "*** Update File: z\n@@\n-absent",
            "*** Add File: ../x\n+x",
            "*** Delete File: a",
            "*** Add File: z\n+x",
            "*** Update File: z\n한",
        ] {
            assert!(
                patch(&format!("{good}\n{bad}")).is_err() && !files.root.join("b").exists(),
                "{bad}"
            );
        }
        patch(good).unwrap();
        assert_eq!(
            ["a", "gone", "b/c", "z"].map(|path| files.text(path).ok()),
            [
                None,
                None,
                Some("new\n".into()),
                Some("fn one\r\n  x\r\nfn two\r\n  y\r\n".into())
            ]
        );
    }
}
