//! Links the libpq that belongs to the target server: stock `postgres_fdw` may load it too.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
    let libdir = pg_config("--libdir");
    println!("cargo::rustc-link-search=native={libdir}");
    if libdir.starts_with("/usr/lib") {
        return;
    }
    // Where libpq lies beside the extensions, keep finding it after the installation has moved.
    if libdir == pg_config("--pkglibdir") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN");
    }
    println!("cargo::rustc-link-arg=-Wl,-rpath,{libdir}");
}

fn pg_config(option: &str) -> String {
    let program = env::var("PGRX_PG_CONFIG_PATH").unwrap_or_else(|_| "pg_config".into());
    let output = Command::new(&program)
        .arg(option)
        .output()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(output.status.success(), "{program} {option} failed");
    String::from_utf8(output.stdout).expect("the path is UTF-8").trim().to_owned()
}
