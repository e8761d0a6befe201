//! Copies a folder in batches. The agent and `cadre workspace` each both pack and unpack.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Component, Path},
};

use base64::prelude::*;
use cadre_protocol::{BATCH_BYTES, FileBatch, FileChunk};
use walkdir::WalkDir;

use crate::text;

const MAX_CHUNKS: usize = 200;

/// Packs what comes after `offset` in the file `after`, in name order. A batch with no chunks marks
/// the end.
pub fn pack(root: &Path, after: &str, offset: u64) -> io::Result<FileBatch> {
    let mut batch = FileBatch::default();
    let mut room = BATCH_BYTES;
    let after = Path::new(after);
    let relative = |entry: &walkdir::DirEntry| {
        entry
            .path()
            .strip_prefix(root)
            .unwrap_or(entry.path())
            .to_owned()
    };
    let is_ahead = |entry: &walkdir::DirEntry| {
        *relative(entry) >= *after || after.starts_with(relative(entry))
    };
    for entry in WalkDir::new(root)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_ahead)
    {
        let entry = entry?;
        let path = relative(&entry);
        let metadata = entry.metadata()?;
        let start = if path == after { offset } else { 0 };
        if metadata.is_dir() || (path == after && start >= metadata.len()) {
            continue;
        }
        let Some(name) = path
            .to_str()
            .filter(|name| metadata.is_file() && name.len() <= 1024)
        else {
            if batch.skipped.len() < 100 {
                batch.skipped.push(format!("{:.200}", path.display()));
            }
            continue;
        };
        let mut file = text::open(entry.path()).map_err(|error| at(name, error))?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        room -= file.take(room as u64).read_to_end(&mut bytes)?;
        let is_last = start + bytes.len() as u64 >= metadata.len();
        let executable = metadata.permissions().mode() & 0o100 != 0;
        batch.pieces.push(FileChunk {
            path: name.into(),
            offset: start,
            data: BASE64_STANDARD.encode(bytes),
            is_last,
            executable,
        });
        if room == 0 || batch.pieces.len() == MAX_CHUNKS {
            break;
        }
    }
    Ok(batch)
}

/// Returns the path and the offset at which to go on, or None if the batch has no chunks.
pub fn resume_after(batch: &FileBatch) -> Option<(String, u64)> {
    let last = batch.pieces.last()?;
    let length = BASE64_STANDARD
        .decode(&last.data)
        .map_or(0, |bytes| bytes.len() as u64);
    Some((
        last.path.clone(),
        if last.is_last {
            u64::MAX
        } else {
            last.offset + length
        },
    ))
}

fn at(path: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{path}: {error}"))
}

/// A file is replaced only once it is whole. No path and no link leads out of `root`.
pub fn unpack(root: &Path, batch: &FileBatch) -> io::Result<()> {
    for chunk in &batch.pieces {
        write_chunk(root, chunk).map_err(|error| at(&chunk.path, error))?;
    }
    Ok(())
}

fn write_chunk(root: &Path, chunk: &FileChunk) -> io::Result<()> {
    let FileChunk {
        path,
        offset,
        data,
        is_last,
        executable,
    } = chunk;
    let relative = Path::new(path);
    let full = root.join(path);
    let has_link = relative
        .ancestors()
        .skip(1)
        .any(|part| root.join(part).is_symlink() && part != Path::new(""));
    if path.is_empty()
        || has_link
        || !relative
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(io::Error::other(
            "it leads out of the folder, or through a link",
        ));
    }
    full.parent().map_or(Ok(()), fs::create_dir_all)?;
    let partial = full.with_file_name(".cadre-partial");
    if *offset == 0 {
        // There may be no partial file yet.
        let _ = fs::remove_file(&partial);
        File::create_new(&partial)?;
    } else if !partial
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() >= *offset)
    {
        return Err(io::Error::other("its start is missing; copy it again"));
    }
    let file = File::options().write(true).open(&partial)?;
    file.write_all_at(
        &BASE64_STANDARD.decode(data).map_err(io::Error::other)?,
        *offset,
    )?;
    if *is_last {
        let mode = if *executable { 0o755 } else { 0o644 };
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_data()?;
        fs::rename(partial, full)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_arrives_whole_and_nothing_lands_outside() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let sizes = [
            ("a/b", BATCH_BYTES),
            ("a.b", 0),
            ("a-b/한글", 2 * BATCH_BYTES + 1),
            ("z", 3),
        ];
        let bytes = |size| Vec::from_iter((0..size).map(|place| (place % 251) as u8));
        for (name, size) in sizes {
            crate::volume::replace(&from.path().join(name), &bytes(size), 0o644).unwrap();
        }
        let mut next = Some((String::new(), 0));
        while let Some((path, offset)) = next {
            let batch = pack(from.path(), &path, offset).unwrap();
            unpack(to.path(), &batch).unwrap();
            next = resume_after(&batch);
        }
        assert!(
            sizes
                .iter()
                .all(|(name, size)| fs::read(to.path().join(name)).unwrap() == bytes(*size))
        );

        std::os::unix::fs::symlink(from.path(), to.path().join("out")).unwrap();
        for path in ["../x", "/tmp/x", "out/x", ""] {
            let chunk = FileChunk {
                path: path.into(),
                is_last: true,
                ..FileChunk::default()
            };
            assert!(
                unpack(
                    to.path(),
                    &FileBatch {
                        pieces: vec![chunk],
                        ..FileBatch::default()
                    }
                )
                .is_err(),
                "{path}"
            );
        }
    }
}
