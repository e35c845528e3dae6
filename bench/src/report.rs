//! Markdown on standard output, a row at a time.

use std::fmt::Display;
use std::fs;
use std::process::Command;

use pg_test::{Installation, OURS, run, wrapper};

use crate::Size;
use crate::race::Time;
use crate::rig::TUNING;

pub fn preamble(size: Size) {
    let version = |installation: Installation| {
        let line = run(Command::new(installation.program("pg_config")).arg("--version"));
        line.trim().to_owned()
    };
    println!("# Benchmark\n");
    println!("- Hardware: {}. All servers share it, with `fsync = off`.", hardware());
    println!(
        "- Local server: {}. Remote: {}.",
        version(Installation::local()),
        version(Installation::remote())
    );
    println!("- Ours: `{}`, preloaded, with no options and no local statistics.", wrapper());
    println!("- Stock: `postgres_fdw` with no options.");
    println!("- Tuned stock: analyzed, with `{TUNING}`.");
    println!("- Remote alone: the same work with no wrapper, over the same link.");
    println!(
        "- Times are in milliseconds: medians of interleaved runs after a warm-up, or a single \
         run of the slowest work. Every side that finished gave the same answer."
    );
    if !is_quotable(size) {
        println!("\n**A trial run: these are not the figures of {OURS} at full size.**");
    }
}

pub fn is_quotable(size: Size) -> bool {
    size == Size::Full && wrapper() == OURS
}

fn hardware() -> String {
    let processor = proc_field("cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let gigabytes = proc_megabytes("meminfo", "MemTotal") / 1024.0;
    format!("{processor}, {cores} cores, {gigabytes:.0} GB of memory")
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}

/// A size from a file under `/proc`.
pub fn proc_megabytes(file: &str, name: &str) -> f64 {
    let kilobytes =
        proc_field(file, name).and_then(|size| size.strip_suffix(" kB")?.parse::<f64>().ok());
    kilobytes.unwrap_or_else(|| panic!("/proc/{file} has no {name}")) / 1024.0
}

pub fn section(title: &str, introduction: &str) {
    println!("\n## {title}\n\n{introduction}");
}

/// Starts a table with a column of labels, and then columns of figures.
pub fn table(headings: &[&str]) {
    println!("\n| {} |", headings.join(" | "));
    println!("| --- |{}", " ---: |".repeat(headings.len() - 1));
}

pub fn row(label: impl Display, figures: &[impl Display], remarks: &[String]) {
    let cells: Vec<_> = figures.iter().map(ToString::to_string).chain(remarks.to_vec()).collect();
    println!("| {label} | {} |", cells.join(" | "));
}

/// Three significant digits, and never fewer than the whole number has.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

/// How many times as long the first took as the second.
pub fn ratio(first: Time, second: Time) -> String {
    let bound = match (first.timed_out, second.timed_out) {
        (true, true) => return "?".into(),
        (true, false) => "> ",
        (false, true) => "< ",
        (false, false) => "",
    };
    format!("{bound}{}×", figure(first.milliseconds / second.milliseconds))
}
