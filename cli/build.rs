//! How the program is linked, so that an idle agent holds few of its pages.

use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=agent.order");
    // At a fixed address, as Go's programs are. Otherwise the loader would patch 3 MiB of pointers at each
    // start, and every agent would hold its own copy of those pages.
    println!("cargo::rustc-link-arg-bins=-no-pie");

    // mold and gold refuse the script, so a linker that somebody chose does not get it.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let linker_is_chosen = env::var("RUSTC_LINKER").is_ok() || flags.contains("linker") || flags.contains("fuse-ld");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") && !linker_is_chosen {
        let script = Path::new(&env::var("OUT_DIR").expect("Cargo sets it")).join("agent.ld");
        fs::write(&script, agent_together()).expect("OUT_DIR is writable");
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
}

/// The kernel reads and maps a file 64 KiB or more at a time, so the little code that an agent runs would bring in
/// half of the program if it lay scattered. `scripts/order-agent` writes the list; a stale one only costs memory.
fn agent_together() -> String {
    // The standard library's names begin with `_R`.
    let names = include_str!("agent.order").lines().chain(["_R"]);
    let sections = String::from_iter(names.map(|name| format!("  \".text.{name}*\" \".text.unlikely.{name}*\"\n")));
    format!("SECTIONS {{ .text.agent : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n")
}
