//! A mounted table beside an imported one, writes that are joined to local rows, and lone writes.

use std::time::Duration;

use super::data::{accounts, reset_and_view_accounts};
use crate::Size;
use crate::race::{Entry, Writes, race};
use crate::report::{ratio, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(2000);
const DELAY_MS: u64 = 20;

pub fn run(size: Size) {
    let (rig, changed) = (Rig::start(), size.of(20_000));
    rig.remote.run(&accounts(size.of(200_000)));
    let changes = format!(
        "CREATE TABLE here.changes AS SELECT n AS k, n % 99 AS v FROM generate_series(1, {changed}) n"
    );
    for database in [&rig.local, &rig.remote] {
        database.run(&changes);
    }
    rig.settle();
    let imported = rig.import(Side::Ours, rig.port(0), "");
    rig.link(Side::Ours, "shop").options("transparent 'on'").create();
    let mounted = rig.local.connect();
    mounted.run(
        "CREATE SCHEMA shop; SET search_path = shop;
         SELECT public.postgres_fdw_rs_mount('shop', 'public', 'shop')",
    );

    section(
        "Mounted tables and joined writes",
        "The mounted table's server is `transparent`. The remote alone has its own copy of the local rows.",
    );
    table(&["Statement", "Imported", "Mounted", "Remote alone", "Mounted / imported"]);
    let (reset, effect) = reset_and_view_accounts(changed);
    let writes =
        Writes { remote: &rig.remote, reset: &[&reset, "VACUUM accounts"], effect: &effect };
    let update = "UPDATE accounts SET abalance = v FROM here.changes WHERE aid = k";
    let statements = [
        ("Select one row".into(), "SELECT * FROM accounts WHERE aid = 7", None),
        (format!("UPDATE from {changed} local rows"), update, Some(writes)),
    ];
    for (name, sql, writes) in statements {
        let entries =
            [&imported, &mounted, &*rig.remote].map(|it| Entry::Statement(it, sql.into()));
        let times @ [imported, mounted, _] = race(size, BUDGET, entries, writes);
        row(name, &times, &[ratio(mounted, imported)]);
    }
    lone_writes(size, &rig);
}

fn lone_writes(size: Size, rig: &Rig) {
    let port = rig.port(DELAY_MS);
    let [ordinary, transparent] =
        ["", "transparent 'on'"].map(|options| rig.import(Side::Ours, port, options));
    let sessions = [ordinary, transparent, rig.direct(port)];

    println!(
        "\nA write that is its whole transaction, over a {DELAY_MS} ms link, to an imported table \
         whose server has `transparent` or no option:"
    );
    table(&[
        "Statement",
        "Ours",
        "Ours, transparent",
        "Remote alone",
        "Round trips, ours",
        "Round trips, transparent",
    ]);
    let (reset, effect) = reset_and_view_accounts(7);
    let reset = [reset.as_str(), "DELETE FROM accounts WHERE aid = 0"];
    let statements = [
        ("Update one row", "UPDATE accounts SET abalance = abalance + 1 WHERE aid = 7"),
        ("Insert one row", "INSERT INTO accounts VALUES (0, 1, 0, 'new')"),
    ];
    for (name, sql) in statements {
        let entries = sessions.each_ref().map(|session| Entry::Statement(session, sql.into()));
        let writes = Writes { remote: &rig.remote, reset: &reset, effect: &effect };
        let times = race(size, BUDGET, entries, Some(writes));
        let trips = [&sessions[0], &sessions[1]].map(|session| {
            rig.remote.run(&reset.join(";"));
            rig.proxy.measure(|| session.run(sql)).round_trips.to_string()
        });
        row(name, &times, &trips);
    }
}
