//! Short transactions on sharded accounts, driven by pgbench.

use pg_test::Database;

use super::layout::Layouts;
use crate::Size;
use crate::race::median;
use crate::report::{figure, row};

const CLIENTS: u32 = 4;
const ROUNDS: usize = 3;
const ACCOUNTS: &str = "CREATE TABLE accounts (aid int PRIMARY KEY, abalance int, filler char(84))";
const OPTIONS: &str = "two_phase_commit 'on', transparent 'on'";

struct Workload {
    title: &'static str,
    /// `:low` and `:high` are accounts in the two halves of the range, so that none can deadlock.
    script: &'static str,
    /// What a transaction adds to the total of each half.
    adds: [i64; 2],
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        title: "Select one row",
        script: "SELECT abalance FROM accounts WHERE aid = :low;",
        adds: [0, 0],
    },
    Workload {
        title: "Update one row",
        script: "UPDATE accounts SET abalance = abalance + 1 WHERE aid = :low;",
        adds: [1, 0],
    },
    Workload {
        title: "Transfer",
        script: "BEGIN;
                 UPDATE accounts SET abalance = abalance - 1 WHERE aid = :low;
                 UPDATE accounts SET abalance = abalance + 1 WHERE aid = :high;
                 COMMIT;",
        adds: [-1, 1],
    },
];

pub fn run(size: Size, layouts: &Layouts) {
    let (accounts, fronts) = (size.of(200_000), layouts.fronts());
    layouts.create("bank", ACCOUNTS, &[("accounts", "aid")], OPTIONS);
    let fill = format!("INSERT INTO accounts SELECT generate_series(1, {accounts}), 0, ''");
    fronts.iter().for_each(|front| _ = front.run(&fill));
    layouts.settle();

    println!(
        "\nTransactions a second of `pgbench -M prepared` with {CLIENTS} clients, on {accounts} accounts \
         hashed over the shards: medians of {ROUNDS} shuffled rounds with `{}`. Our servers have \
         `two_phase_commit` and `transparent`. A transfer is two UPDATEs in one transaction, and \
         half of them span both shards. After each round, the balances added up to what pgbench \
         had committed.",
        length(size)
    );
    layouts.table("Transaction");
    let mut random = fastrand::Rng::with_seed(1);
    for workload in &WORKLOADS {
        let mut rates = vec![Vec::new(); fronts.len()];
        let mut order: Vec<_> = fronts.iter().zip(&mut rates).collect();
        for _ in 0..ROUNDS {
            random.shuffle(&mut order);
            for (front, rates) in &mut order {
                rates.push(round(size, front, workload, accounts));
            }
        }
        let rates: Vec<_> = rates.iter_mut().map(|rates| median(rates)).collect();
        let others = rates[..1].iter().chain(&rates[2..]);
        let ratios: Vec<_> = others.map(|rate| format!("{}×", figure(rate / rates[1]))).collect();
        row(workload.title, &rates.into_iter().map(figure).collect::<Vec<_>>(), &ratios);
    }
}

fn length(size: Size) -> &'static str {
    if size == Size::Full { "--time=5" } else { "--transactions=100" }
}

/// Returns the transactions a second, having checked what they did to the balances.
fn round(size: Size, front: &Database, workload: &Workload, accounts: u32) -> f64 {
    let half = accounts / 2;
    let totals = || {
        let total = |side| format!("SELECT sum(abalance) FROM accounts WHERE aid {side} {half}");
        ["<=", ">"].map(|side| front.int(&total(side)))
    };
    let picks = format!("\\set low random(1, {half})\n\\set high {half} + random(1, {half})\n");
    let script = front.cluster.scratch.write("script.sql", picks + workload.script);
    let mut pgbench = front.cluster.command("pgbench");
    pgbench.args(["-n", "-M", "prepared", "-c", &CLIENTS.to_string(), length(size), "-f"]);

    let before = totals();
    let report = pg_test::run(pgbench.arg(script).arg(&front.name));
    let number = |label: &str| -> Option<f64> {
        report.split_once(label)?.1.split(['/', ' ', '\n']).next()?.parse().ok()
    };
    // Before version 15, a failure ends pgbench instead of being counted.
    assert_eq!(number("failed transactions: ").unwrap_or(0.0), 0.0, "{report}");
    let committed = number("actually processed: ").expect(&report) as i64;
    let expected = [0, 1].map(|n| before[n] + committed * workload.adds[n]);
    assert_eq!(totals(), expected, "the balances do not add up:\n{report}");
    number("tps = ").expect(&report)
}
