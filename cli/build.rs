//! The loader reads every relocation at start, and they stay in each agent's resident memory.
//! Packed, they are a small part of that, but only glibc 2.36 and later can read them.

use std::{env, process::Command};

fn glibc_minor() -> Option<u32> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    String::from_utf8(answer).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("HOST") == env::var("TARGET") && glibc_minor() >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
