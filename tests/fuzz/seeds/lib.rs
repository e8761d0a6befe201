//! Each folder here has one fuzz target's first inputs, and those that once made it fail.

use std::{fs, path::Path};

/// `target` must take every input but those named `refused-*`.
pub fn replay(folder: &str, target: fn(&[u8]) -> bool) {
    let seeds = Vec::from_iter(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(folder)
            .read_dir()
            .unwrap(),
    );
    assert!(!seeds.is_empty());
    for seed in seeds.into_iter().map(Result::unwrap) {
        let is_sound = !seed.file_name().to_string_lossy().starts_with("refused-");
        assert_eq!(
            target(&fs::read(seed.path()).unwrap()),
            is_sound,
            "{}",
            seed.path().display()
        );
    }
}
