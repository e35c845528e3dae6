//! Links the libpq that belongs to the target server: stock `postgres_fdw` may load it too.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
    let pg_config = env::var("PGRX_PG_CONFIG_PATH").unwrap_or_else(|_| "pg_config".into());
    let output = Command::new(&pg_config)
        .arg("--libdir")
        .output()
        .unwrap_or_else(|error| panic!("cannot run {pg_config}: {error}"));
    let libdir = String::from_utf8(output.stdout).expect("the library path is UTF-8");
    let libdir = libdir.trim();
    println!("cargo::rustc-link-search=native={libdir}");
    if !libdir.starts_with("/usr/lib") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{libdir}");
    }
}
