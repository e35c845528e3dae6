//! A released script in `sql/` never changes: a change needs a new version and an upgrade script.
//!
//! `pg_test/released.sha256` pins the released ones. To release, run in the project's root:
//! `sha256sum sql/*.sql > pg_test/released.sha256`.

use std::fs;

use pg_test::{Database, OURS};
use sha2::{Digest, Sha256};

use crate::support::*;

/// The checksum and the path of each released script.
fn released() -> Vec<(String, String)> {
    let pins = fs::read_to_string(project_root().join("pg_test/released.sha256")).unwrap();
    let pins = pins.lines().map(|line| line.split_once("  ").expect("a line of sha256sum"));
    let pins: Vec<_> = pins.map(|(sum, path)| (sum.to_owned(), path.to_owned())).collect();
    assert!(!pins.is_empty(), "no script is pinned in pg_test/released.sha256");
    pins
}

#[test]
fn released_scripts_are_unchanged() {
    each(released(), |(pinned, path)| {
        let digest = Sha256::digest(fs::read(project_root().join(path)).unwrap());
        let actual: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(&actual, pinned, "{path} is released; put the change in an upgrade script");
    });
}

#[test]
fn every_release_upgrades_to_what_a_fresh_install_has() {
    let members = |install: &str| {
        let local = Database::local();
        local.run(install);
        local.rows(&format!(
            "SELECT extversion, pg_describe_object(classid, objid, 0),
                    CASE classid WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid)
                                 WHEN 'pg_class'::regclass THEN pg_get_viewdef(objid) END
             FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
             WHERE deptype = 'e' AND extname = '{OURS}' ORDER BY 2"
        ))
    };
    let fresh = members(&format!("CREATE EXTENSION {OURS}"));
    each(released(), |(_, path)| {
        let version = path.trim_end_matches(".sql").rsplit("--").next().unwrap();
        let upgrade =
            format!("CREATE EXTENSION {OURS} VERSION '{version}'; ALTER EXTENSION {OURS} UPDATE");
        assert_eq!(members(&upgrade), fresh);
    });
}
