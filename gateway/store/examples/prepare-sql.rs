//! This target is empty. `scripts/prepare-sql` names it to compile the store alone, because
//! `--package` would change the features of its dependencies and so rebuild them all.
