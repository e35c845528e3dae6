//! A PostgreSQL installation, found through its `pg_config`.

use std::path::PathBuf;
use std::process::Command;

use crate::env;

#[derive(Clone, Debug)]
pub struct Installation {
    pub bindir: PathBuf,
    pub major: u32,
}

impl Installation {
    pub fn at(pg_config: &str) -> Self {
        let ask = |flag| run(Command::new(pg_config).arg(flag));
        let version = ask("--version");
        let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok());
        Self { bindir: ask("--bindir").trim().into(), major: major.expect("a version number") }
    }

    /// The installation whose `pg_config` an environment variable names, if it is set.
    pub fn from_env(variable: &str) -> Option<Self> {
        env(variable).map(|pg_config| Self::at(&pg_config))
    }

    /// The installation that holds the extension.
    pub fn local() -> Self {
        Self::from_env("PG_CONFIG").unwrap_or_else(|| Self::at("pg_config"))
    }

    /// The installation that remote servers run.
    pub fn remote() -> Self {
        Self::from_env("REMOTE_PG_CONFIG").unwrap_or_else(Self::local)
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.bindir.join(name)
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("could not run {:?}: {error}", command.get_program()),
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout.into_owned()
}
