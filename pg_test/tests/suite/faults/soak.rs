//! Concurrent transfers under random cuts, kills and crashes. The seed fixes the sequence of
//! faults; where each one lands depends on the scheduler.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pg_test::{Cluster, Fault};

use super::UNKNOWN;
use super::bank::{Bank, transfer};
use crate::support::*;

/// Tellers of even number are never killed, so that their use of memory can be followed.
const TELLERS: usize = 4;

#[derive(Default)]
struct Shift {
    committed: Vec<u32>,
    refused: Vec<u32>,
    /// After the first quarter, and at the end.
    usage: Vec<Usage>,
}

struct Clock {
    start: Instant,
    length: Duration,
}

impl Clock {
    fn before(&self, quarters: u32) -> bool {
        self.start.elapsed() < self.length * quarters / 4
    }
}

fn teller(
    cluster: &Cluster,
    database: &str,
    number: usize,
    ids: &AtomicU32,
    clock: &Clock,
) -> Shift {
    let mortal = number % 2 == 1;
    let settings = format!("SET application_name = mortal_{mortal}; SET lock_timeout = '200ms'");
    let connect = || {
        let session = cluster.connect(database);
        // A session that is killed at once shows it at its first transfer.
        let _ = session.try_run(&settings);
        session
    };
    let (mut session, mut shift) = (connect(), Shift::default());
    for quarters in [1, 4] {
        while clock.before(quarters) {
            let id = ids.fetch_add(1, Relaxed);
            match session.try_run(&format!("{}; COMMIT", transfer(id))) {
                Ok(_) => shift.committed.push(id),
                Err(failure) if session.try_run("ROLLBACK").is_err() => {
                    assert!(mortal, "a session ended unprovoked: {failure}");
                    session = connect();
                }
                Err(failure) if failure.code == UNKNOWN => {}
                Err(failure) => {
                    assert!(!failure.code.starts_with("XX"), "{failure}");
                    shift.refused.push(id);
                }
            }
        }
        shift.usage.extend((!mortal).then(|| Usage::of(&session)));
    }
    shift
}

fn sabotage(bank: &mut Bank, dice: &mut Rng) {
    let branch = if dice.bool() { &bank.east } else { &bank.west };
    let fault = if dice.bool() { Fault::Cut } else { Fault::LoseReply };
    let kill_one = |condition| {
        format!(
            "SELECT pg_terminate_backend(pid) FROM (
                 SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                 AND pid <> pg_backend_pid() AND {condition}
                     ORDER BY state_change DESC LIMIT 1) one"
        )
    };
    match dice.u32(0..100) {
        0..20 => branch.proxy.after(dice.u64(0..40), fault),
        20..35 => branch.proxy.on("PREPARE TRANSACTION", fault),
        35..50 => branch.proxy.on("COMMIT PREPARED", fault),
        50..55 => branch.proxy.cut(),
        55..65 => drop(branch.database.run(&kill_one("backend_type = 'client backend'"))),
        65..75 => drop(bank.local.run(&kill_one("application_name = 'mortal_true'"))),
        75 => {
            bank.west.database.cluster.crash();
            bank.west.database.cluster.up();
            bank.west.database.reconnect();
        }
        // The resolver is as exposed to the traps as the tellers are.
        _ => drop(bank.local.try_run("SELECT postgres_fdw_rs_resolve()")),
    }
}

#[test]
fn money_is_conserved() {
    let (seed, seconds) = (tunable("SOAK_SEED", 1), tunable("SOAK_SECONDS", 8));
    let mut bank = Bank::on(&Cluster::shared_local(), &Cluster::remote(&[]));
    let (cluster, database) = (bank.local.cluster.clone(), bank.local.name.clone());
    let clock = Clock { start: Instant::now(), length: Duration::from_secs(seconds) };
    let _deadline = Deadline::set(&cluster, clock.length + Deadline::USUAL);

    let (ids, mut dice, mut moves) = (AtomicU32::new(1), Rng::with_seed(seed), 0);
    let shifts: [Shift; TELLERS] = thread::scope(|scope| {
        let (cluster, database, ids, clock) = (&cluster, &database, &ids, &clock);
        let tellers =
            std::array::from_fn(|n| scope.spawn(move || teller(cluster, database, n, ids, clock)));
        while clock.before(4) {
            thread::sleep(Duration::from_millis(dice.u64(10..80)));
            sabotage(&mut bank, &mut dice);
            moves += 1;
        }
        tellers.map(|teller| teller.join().unwrap())
    });

    bank.settle();
    let kept: HashSet<_> = bank.audit().into_iter().collect();
    let (tried, committed) = (ids.into_inner() - 1, kept.len());
    note(&format!(
        "soak of {seconds} s with seed {seed}: {moves} faults and resolver runs, {tried} transfers \
         tried, {committed} committed everywhere, none left prepared, money conserved"
    ));
    assert!(committed > 0);
    for shift in shifts {
        assert_eq!(shift.committed.iter().find(|id| !kept.contains(id)), None, "a commit was lost");
        assert_eq!(shift.refused.iter().find(|id| kept.contains(id)), None, "a failure was kept");
        if let [early, late] = shift.usage[..] {
            note(&format!(
                "soak backend: memory {} to {} kB, descriptors {} to {}",
                early.memory, late.memory, early.descriptors, late.descriptors
            ));
            assert!(late.memory - early.memory < 4096, "memory grew");
            assert!(late.descriptors - early.descriptors <= 12, "descriptors grew");
        }
    }
}
