//! Random sessions end alike on foreign tables and on plain ones.
//!
//! A session mixes transactions, savepoints, cursors, PL/pgSQL, functions, triggers, roles,
//! prepared statements, COPY and statements that fail midway. It is a function of its seed.
//!
//! | File | Job |
//! | --- | --- |
//! | `statements.rs`, `blocks.rs`, `author.rs` | Write statements, PL/pgSQL blocks and sessions |
//! | `script.rs` | A session as data, and its smaller variants |
//! | `stage.rs`, `routines.sql` | The tables, and the functions that sessions call |
//! | `player.rs` | Runs a script, and records what the client sees |

mod author;
mod blocks;
mod player;
mod script;
mod stage;
mod statements;

use std::time::Duration;

use super::{Dice, beyond_stock, settings};
use crate::support::*;
use player::{Seen, play};
use script::Script;
use stage::{SERVERS, Stage};

const DEFAULT_CASES: u64 = 30;
/// How many smaller scripts are tried before a failure is reported as it stands.
const SHRINK_ATTEMPTS: usize = 150;

struct Stages {
    plain: Stage,
    foreign: Stage,
}

impl Stages {
    /// What the client saw of plain tables, or how foreign ones first differed.
    fn compare(&self, script: &Script) -> Result<Vec<Seen>, String> {
        let _deadline = Deadline::set(&self.foreign.local.cluster, Duration::from_secs(300));
        let expected = play(&self.plain.open(&[]), &script.steps);
        let got = play(&self.foreign.open(&script.tuning), &script.steps);
        let difference = got.iter().zip(&expected).find_map(|(got, plain)| got.difference(plain));
        difference.map_or(Ok(expected), Err)
    }

    /// Cuts a script down for as long as it differs, and describes what is left.
    fn shrink(&self, mut script: Script, mut difference: String) -> String {
        // Variants before `next` have been tried on a larger script, so they wait for a new round.
        let (mut next, mut has_shrunk) = (0, false);
        for _ in 0..SHRINK_ATTEMPTS {
            match script.smaller().into_iter().nth(next) {
                Some(smaller) => match self.compare(&smaller) {
                    Ok(_) => next += 1,
                    Err(found) => (script, difference, has_shrunk) = (smaller, found, true),
                },
                None if has_shrunk => (next, has_shrunk) = (0, false),
                None => break,
            }
        }
        format!("{script}\n{difference}")
    }
}

#[test]
fn whole_sessions_end_as_on_plain_tables() {
    let (first, cases) = (tunable("PROPERTY_SEED", 1), tunable("PROPERTY_CASES", DEFAULT_CASES));
    let stages = Stages { plain: Stage::plain(), foreign: Stage::foreign() };
    let switches = switches(&stages.foreign.local);
    let (mut statements, mut failures) = (0, 0);
    for seed in first..first + cases {
        let mut script = author::session(&Dice::new(seed));
        // Its own dice, so that a new switch does not change the statements of old seeds.
        let settings = settings(&Dice::new(!seed), &switches);
        let changed = settings.split("; ").filter(|setting| setting.ends_with("false"));
        script.tuning.extend(changed.map(String::from));
        if seed.is_multiple_of(3) && beyond_stock() {
            script.tuning.retain(|sql| !sql.contains("two_phase_commit"));
            let options = "OPTIONS (two_phase_commit 'on', global_snapshot 'on')";
            script.tuning.extend(SERVERS.map(|server| format!("ALTER SERVER {server} {options}")));
        }
        if seed % 4 == 1 && beyond_stock() {
            let split = |server| format!("ALTER SERVER {server} OPTIONS (scan_connections '2')");
            script.tuning.extend(SERVERS.map(split));
            script.tuning.push("SET postgres_fdw_rs.debug_force_rewrite = on".into());
        }

        let repeat = format!("repeat with PROPERTY_SEED={seed} PROPERTY_CASES=1");
        let seen = stages.compare(&script).unwrap_or_else(|difference| {
            note(&format!("session {seed} differs; shrinking it"));
            panic!("{}\n{repeat}", stages.shrink(script, difference))
        });
        if let Some(mistake) = seen.iter().find(|seen| seen.is_invalid()) {
            panic!("the generator wrote invalid SQL: {mistake:#?}\n{repeat}");
        }
        statements += seen.len();
        failures += seen.iter().filter(|seen| seen.failed()).count();
    }
    assert!(
        failures * 2 < statements,
        "{failures} of {statements} statements failed on both sides"
    );
}
