//! How the program is linked, so that an idle process holds few of its pages.

use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=code.order");
    // At a fixed address, as Go's programs are. Otherwise the loader would patch 3 MiB of pointers at each
    // start, and every agent would hold its own copy of those pages.
    println!("cargo::rustc-link-arg-bins=-no-pie");

    // mold and gold refuse the script, so a linker that somebody chose does not get it.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let linker_is_chosen = env::var("RUSTC_LINKER").is_ok() || flags.contains("linker") || flags.contains("fuse-ld");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") && !linker_is_chosen {
        let script = Path::new(&env::var("OUT_DIR").expect("Cargo sets it")).join("order.ld");
        fs::write(&script, ordering()).expect("OUT_DIR is writable");
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
}

/// The kernel reads and maps a file 64 KiB or more at a time, so the little code that a process runs would bring in
/// half of the program if it lay scattered. `scripts/order-code` writes the list; a stale one only costs memory.
fn ordering() -> String {
    let sections = |name: &str| format!("  \".text.{name}*\" \".text.unlikely.{name}*\"\n");
    // The standard library's names begin with `_R`.
    let group = |names: &str| format!("*(\n{})\n", String::from_iter(names.lines().chain(["_R"]).map(sections)));
    let groups = String::from_iter(include_str!("code.order").split("\n\n").map(group));
    format!("SECTIONS {{ .text.used : {{\n{groups}}} }} INSERT BEFORE .text;\n")
}
