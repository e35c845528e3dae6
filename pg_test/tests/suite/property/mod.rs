//! Random schemas, data, queries and writes give the same results on foreign, sharded and plain
//! tables, whichever switches are on.
//!
//! A case is a function of its seed. `PROPERTY_CASES` cases run, from `PROPERTY_SEED` upwards.
//! The generator writes only statements with one right answer: no expression can fail, a `LIMIT`
//! follows a total order, and values that are equal also print alike.

mod dice;
mod expression;
mod layout;
mod merge;
mod prepared;
mod query;
mod schema;
mod sessions;
mod write;

use std::time::Duration;

use pg_test::{STOCK, wrapper};

use crate::support::*;
use dice::Dice;
use layout::{Remote, World};
use schema::Table;

const QUERIES_PER_CASE: usize = 40;
const WRITES_PER_CASE: usize = 20;
const PREPARED_PER_CASE: usize = 6;
const MERGES_PER_CASE: usize = 8;

const PLANNER_SWITCHES: [&str; 5] =
    ["enable_hashjoin", "enable_mergejoin", "enable_nestloop", "enable_hashagg", "enable_material"];

/// Stock checks the generator itself, and is spared what it is known to refuse or get wrong.
fn beyond_stock() -> bool {
    wrapper() != STOCK
}

/// SQL that names an ICU locale, or its stand-in on a server without ICU. Either way a seed makes
/// the same choices.
const fn with_icu(sql: &'static str, otherwise: &'static str) -> &'static str {
    if cfg!(feature = "icu") { sql } else { otherwise }
}

fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Turns each switch on or off at random, now and then all off, or else all on.
fn settings(dice: &Dice, switches: &[String]) -> String {
    let odds_of_off = *dice.pick(&[1, 2, 4, usize::MAX, usize::MAX]);
    let ours = switches.iter().map(|name| (name.as_str(), !dice.one_in(odds_of_off)));
    let planner = PLANNER_SWITCHES.map(|name| (name, !dice.one_in(6)));
    // The tables are too small for a rewrite to pay.
    let rewrite = beyond_stock().then(|| ("postgres_fdw_rs.debug_force_rewrite", !dice.one_in(4)));
    ours.chain(planner).chain(rewrite).map(|(name, on)| format!("SET {name} = {on}; ")).collect()
}

/// Runs a case. Returns how many of its queries the oracle accepted, and how many MERGEs were compared.
fn run_case(seed: u64, remote: Remote) -> (usize, usize) {
    let dice = Dice::new(seed);
    let tables: Vec<_> = (0..3).map(|n| Table::generate(&dice, n)).collect();
    let mut world = World::build(&dice, seed, &tables, remote);
    let _deadline = Deadline::set(&world.local.cluster, Duration::from_secs(300));
    let switches = switches(&world.local);
    // Its own dice, so that a new switch does not change the statements of old seeds.
    let switch_dice = Dice::new(!seed);

    let mut accepted = 0;
    for _ in 0..QUERIES_PER_CASE {
        let (sql, ordered) = query::Generator::new(&dice, &tables).statement();
        world.configure(settings(&switch_dice, &switches));
        accepted += usize::from(world.read(&sql, ordered));
    }

    let mut script = write::Script::new(&dice, &tables, world.moves_rows, remote);
    world.write("BEGIN");
    for _ in 0..WRITES_PER_CASE {
        world.configure(settings(&switch_dice, &switches));
        if !world.write(&script.next_statement()) {
            world.write(script.recovery());
        }
        world.read(&format!("TABLE {}", dice.pick(&tables).name), false);
    }
    let merges =
        (0..MERGES_PER_CASE).filter(|_| beyond_stock()).map(|_| merge::statement(&dice, &tables));
    let merged: usize = merges.map(|(sql, target)| world.try_merge(&sql, &target.name)).sum();
    world.write("COMMIT");
    for _ in 0..PREPARED_PER_CASE {
        world.configure(settings(&switch_dice, &switches));
        world.write(&prepared::script(&dice, &tables));
    }
    for name in tables.iter().map(|table| table.name.as_str()).chain(["audit"]) {
        world.read(&format!("TABLE {name}"), false);
    }
    (accepted, merged)
}

#[test]
fn foreign_tables_behave_as_plain_ones() {
    run_cases(Remote::Plain);
}

#[test]
#[cfg_attr(not(feature = "citus"), ignore = "needs CITUS_PG_CONFIG")]
fn tables_of_citus_behave_as_plain_ones() {
    run_cases(Remote::Citus);
}

fn run_cases(remote: Remote) {
    let (first, cases) = (tunable("PROPERTY_SEED", 1), tunable("PROPERTY_CASES", 10));
    let mut counts = Vec::new();
    each(first..first + cases, |&seed| counts.push(run_case(seed, remote)));
    let (accepted, merged): (Vec<_>, Vec<_>) = counts.into_iter().unzip();
    if remote == Remote::Plain && beyond_stock() && cases >= 10 {
        assert!(merged.iter().sum::<usize>() >= merged.len() * 3, "too few MERGEs ran: {merged:?}");
    }
    let (accepted, generated) = (accepted.iter().sum::<usize>(), accepted.len() * QUERIES_PER_CASE);
    assert!(accepted * 10 >= generated * 9, "only {accepted} of {generated} queries were valid");
}
