//! The limits in `docs/limits.md`: each is met exactly, and then passed by one.

mod channels;
mod files;
mod requests;
mod runs;

use super::API;

const MIB: usize = 1 << 20;
