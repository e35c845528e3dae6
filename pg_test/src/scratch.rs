//! A temporary directory that a server may run in, and that nothing outlives.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::unistd::{User, geteuid};

pub struct Scratch {
    path: PathBuf,
    /// Who runs the commands when we are root, which PostgreSQL refuses to run as.
    owner: Option<User>,
    janitor: Option<Child>,
}

impl Scratch {
    /// Makes the directory and starts a shell in it, with `program` as `$1`.
    ///
    /// The shell runs `script`, in which `read _` waits for the end, and then removes the
    /// directory. Its input closes however this process ends, and its own process group shields
    /// it from Ctrl-C. A destructor could promise neither.
    pub fn guarded_by(script: &str, program: &Path, files: &[(&str, &str)]) -> Self {
        let path = tempfile::Builder::new().prefix("pg_test-").tempdir().unwrap().keep();
        let owner = geteuid().is_root().then(|| {
            let found =
                ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok()?);
            found.expect("an unprivileged user named postgres or nobody")
        });
        let mut scratch = Self { path, owner, janitor: None };
        scratch.make_private(&scratch.path, 0o700);
        for (name, contents) in files {
            scratch.write(name, contents);
        }

        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!("{script}; rm -rf \"$2\""), "janitor"]);
        shell.args([program, &scratch.path]).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        scratch.janitor = Some(shell.spawn().expect("sh"));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file that only the directory's owner can read.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        self.make_private(&path, 0o600);
        path
    }

    /// A command that runs here as the directory's owner, without the caller's libpq settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env("HOME", &self.path).env("LC_ALL", "C");
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        if let Some(owner) = &self.owner {
            command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
        }
        command
    }

    fn make_private(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        if let Some(owner) = &self.owner {
            chown(path, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())).unwrap();
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // `wait` closes the janitor's input first.
        let _ = self.janitor.as_mut().map(Child::wait);
    }
}

/// A free loopback port below the ephemeral range, where no client takes it during a restart.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(15_000..32_000))
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("the search is endless")
}
