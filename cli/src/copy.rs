//! `cadre copy-to`. An image may have another C library or none, so the loader and libraries that
//! this process runs on go along with the binary.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

pub(crate) fn to(folder: &Path) -> Result<()> {
    let copy = || -> Result<()> {
        let libraries = std::path::absolute(folder)?.join("lib");
        let maps = fs::read_to_string("/proc/self/maps")?;
        fs::create_dir_all(&libraries)?;
        let mapped: BTreeSet<_> = maps
            .lines()
            .filter_map(|line| Some(&line[line.find('/')?..]))
            .collect();
        let mut command = Vec::new();
        for path in mapped {
            let Some((_, name)) = path.rsplit_once('/') else {
                continue;
            };
            // The loader asks for `libz.so.1`, whatever version follows in the file's own name.
            let Some((stem, version)) = name.split_once(".so") else {
                continue;
            };
            let name = format!(
                "{stem}.so{}",
                version.split('.').take(2).collect::<Vec<_>>().join(".")
            );
            fs::copy(path, libraries.join(&name))?;
            if name.starts_with("ld-") {
                command = vec![
                    libraries.join(name),
                    "--library-path".into(),
                    libraries.clone(),
                ];
            }
        }
        fs::copy(std::env::current_exe()?, libraries.join("cadre"))?;
        command.push(libraries.join("cadre"));
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        let script = format!(
            "#!/bin/sh\nexec {} \"$@\"\n",
            shlex::try_join(words.iter().map(AsRef::as_ref))?
        );
        fs::write(folder.join("cadre"), script)?;
        Ok(fs::set_permissions(
            folder.join("cadre"),
            Permissions::from_mode(0o755),
        )?)
    };
    copy().with_context(|| format!("cannot copy cadre into {}", folder.display()))
}
