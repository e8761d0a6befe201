//! The program is linked at a fixed address, as Go's are. Otherwise the loader would patch 3 MiB of
//! pointers at each start, and every agent would hold its own copy of those pages.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
