//! The same tables laid out in several ways, and the comparison of each with the plain layout.

use pg_test::{Cluster, Database, Session};

use super::schema::{LABELS, OWN_TYPES, TRIGGER_FUNCTIONS, Table};
use super::{Dice, beyond_stock, list, with_icu};
use crate::support::*;

const SERVERS: usize = 3;
const COLLATIONS: [&str; 4] = ["", "", with_icu(" COLLATE \"en-x-icu\"", ""), " COLLATE \"POSIX\""];
const LOCALES: [&str; 3] = ["", "", with_icu("LOCALE_PROVIDER icu ICU_LOCALE 'en'", "")];
const TIME_ZONES: [&str; 3] = ["UTC", "America/New_York", "Pacific/Chatham"];
const SERVER_OPTIONS: [&str; 6] =
    ["", "", "", "fetch_size '2'", "batch_size '3'", "use_remote_estimate 'true'"];
const EAGER_WORKERS: &str = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 1;\n";

#[derive(Clone, Copy)]
enum Placement {
    Local,
    Server(usize),
    Sharded,
    /// Only its first partition is on a server.
    Archived,
    /// Its partitions are filled as local ones, and then moved to the servers.
    Moved,
    /// The server `transparent` has it, and the schema is mounted.
    Mounted,
    /// On a Citus cluster, by a call of this function with these further arguments.
    Citus(&'static str, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Remote {
    Plain,
    Citus,
}

/// The `COLLATE` clauses of text columns. One for all tables, as two would be in conflict.
struct Collations {
    local: &'static str,
    remote: &'static str,
}

/// The remote and the local statements that create a table in a schema.
fn place(
    table: &Table,
    schema: &str,
    placement: Placement,
    collations: &Collations,
) -> [String; 2] {
    let (name, columns) = (&table.name, table.definition(collations.local));
    let stored = |name: &str| {
        let columns = table.definition(collations.remote);
        format!("CREATE TABLE {schema}.{name} ({columns}, PRIMARY KEY (id));\n")
    };
    let server = |n| format!("SERVER s{n} OPTIONS (schema_name '{schema}');\n");
    match placement {
        Placement::Local => {
            [String::new(), format!("CREATE TABLE {name} ({columns}, PRIMARY KEY (id));\n")]
        }
        Placement::Server(n) => {
            [stored(name), format!("CREATE FOREIGN TABLE {name} ({columns}) {}", server(n))]
        }
        Placement::Mounted => [stored(name), String::new()],
        Placement::Citus(function, arguments) => {
            let [stored, declared] = place(table, schema, Placement::Server(0), collations);
            [format!("{stored}SELECT {function}('{schema}.{name}'{arguments});\n"), declared]
        }
        Placement::Moved => {
            let partition = |n| {
                format!(
                    "CREATE TABLE {name}_{n} PARTITION OF {name} FOR VALUES WITH (MODULUS {SERVERS}, REMAINDER {n});\n"
                )
            };
            let parent = format!(
                "CREATE TABLE {name} ({columns}, PRIMARY KEY (id)) PARTITION BY HASH (id);\n"
            );
            [String::new(), parent + &(0..SERVERS).map(partition).collect::<String>()]
        }
        Placement::Sharded | Placement::Archived => {
            let mut remote = String::new();
            let mut local = format!("CREATE TABLE {name} ({columns}) PARTITION BY HASH (id);\n");
            for n in 0..SERVERS {
                let partition = format!("{name}_{n} PARTITION OF {name}");
                let bound = format!("FOR VALUES WITH (MODULUS {SERVERS}, REMAINDER {n})");
                if n > 0 && matches!(placement, Placement::Archived) {
                    local += &format!("CREATE TABLE {partition} (PRIMARY KEY (id)) {bound};\n");
                } else {
                    remote += &stored(&format!("{name}_{n}"));
                    local += &format!("CREATE FOREIGN TABLE {partition} {bound} {}", server(n));
                }
            }
            [remote, local]
        }
    }
}

struct Layout {
    name: &'static str,
    session: Session,
    /// What made it, for the report of a failure.
    setup: String,
}

pub struct World {
    seed: u64,
    /// The first is the oracle.
    layouts: Vec<Layout>,
    settings: String,
    writes: String,
    /// Its servers commit atomically, so a row may change its shard.
    pub moves_rows: bool,
    pub local: Database,
    _remote: Database,
    _workers: Option<CitusWorkers>,
}

impl World {
    pub fn build(dice: &Dice, seed: u64, tables: &[Table], kind: Remote) -> Self {
        let differs = dice.one_in(3) && beyond_stock();
        let sides = |choices: &[&'static str]| {
            let (local, other) = (*dice.pick(choices), *dice.pick(choices));
            (local, if differs { other } else { local })
        };
        let (locale, remote_locale) = sides(&LOCALES);
        let collations = sides(&COLLATIONS);
        let collations = Collations { local: collations.0, remote: collations.1 };
        let local = Database::create_with(&Cluster::shared_local(), locale);
        let (remote, _workers) = match kind {
            Remote::Plain => {
                (Database::create_with(&Cluster::shared_remote(), remote_locale), None)
            }
            Remote::Citus => {
                let (coordinator, workers) = citus(remote_locale);
                (coordinator, Some(workers))
            }
        };

        let mut labels = LABELS;
        let types = |labels: [&str; 3]| {
            format!("{OWN_TYPES} CREATE TYPE colour AS ENUM ({});\n", labels.join(", "))
        };
        let local_types = types(labels);
        labels.rotate_left(usize::from(differs));
        let (remote_types, options) = (types(labels), dice.pick(&SERVER_OPTIONS));
        let moves_rows = beyond_stock() && kind == Remote::Plain && seed.is_multiple_of(2);
        let together = match (moves_rows, seed.is_multiple_of(4)) {
            (true, true) => "two_phase_commit 'true', global_snapshot 'true'",
            (true, false) => "two_phase_commit 'true'",
            (false, _) => "",
        };
        let split =
            if beyond_stock() && seed.is_multiple_of(3) { "scan_connections '3'" } else { "" };
        let options = [*options, together, split];
        let options = &list(options.iter().filter(|it| !it.is_empty()), |it| it.to_string());
        local.run(&local_types);
        remote.run(&remote_types);
        prepare_local(&local);
        for n in 0..SERVERS {
            local.link(&format!("s{n}"), &remote).options(options).create();
        }

        let can_mount = !differs && beyond_stock();
        if can_mount {
            let options =
                format!("transparent 'on'{}{options}", if options.is_empty() { "" } else { ", " });
            local.link("transparent", &remote).options(&options).create();
        }

        let time_zone = dice.pick(&TIME_ZONES);
        let mut filling = String::new();
        for table in tables {
            filling += &table.contents;
            filling += &dice.maybe(2, || format!("\nANALYZE {};", table.name));
            filling += &table.triggers;
            filling.push('\n');
        }

        let anywhere = [
            Placement::Local,
            if beyond_stock() && seed % 2 == 1 { Placement::Archived } else { Placement::Local },
            Placement::Server(0),
            Placement::Server(1),
            Placement::Sharded,
        ];
        let distributed = Placement::Citus("create_distributed_table", ", 'id'");
        let anyhow = [
            distributed,
            Placement::Citus("create_distributed_table", ", 'id', colocate_with => 'none'"),
            Placement::Citus("create_reference_table", ""),
            Placement::Server(0),
        ];
        let is_moved = moves_rows && !differs && seed.is_multiple_of(3);
        let sharded = [if is_moved { Placement::Moved } else { Placement::Sharded }];
        let layouts: &[(_, &[_])] = match kind {
            Remote::Plain => &[
                ("plain", &[Placement::Local]),
                ("one_server", &[Placement::Server(0)]),
                ("sharded", &sharded),
                ("mixed", &anywhere),
                ("mounted", &[Placement::Mounted]),
            ],
            Remote::Citus => {
                &[("plain", &[Placement::Local]), ("colocated", &[distributed]), ("mixed", &anyhow)]
            }
        };
        let layouts = layouts.iter().filter(|(name, _)| can_mount || *name != "mounted").map(
            |&(name, placements)| {
                let mut far = format!("CREATE SCHEMA {name};\n");
                let mut near =
                    format!("{far}SET search_path = {name}, public; SET TimeZone = '{time_zone}';");
                near += &format!("{TRIGGER_FUNCTIONS}\n");
                if name == "mixed" && seed % 2 == 1 {
                    near += EAGER_WORKERS;
                }
                for table in tables {
                    let [stored, declared] =
                        place(table, name, *dice.pick(placements), &collations);
                    far += &stored;
                    near += &declared;
                }
                if name == "mounted" {
                    near += "SELECT postgres_fdw_rs_mount('transparent', 'mounted', 'mounted');\n";
                }
                near += &filling;
                for table in tables.iter().filter(|_| is_moved && name == "sharded") {
                    let call = |n| {
                        format!(
                            "COMMIT; SELECT postgres_fdw_rs_move('{}_{n}', 's{n}');\n",
                            table.name
                        )
                    };
                    near.extend((0..SERVERS).map(call));
                }
                let session = local.connect();
                // Citus restricts what one transaction may distribute.
                far.lines().for_each(|statement| _ = remote.run(statement));
                session.run(&near);
                let setup = format!(
                    "-- on the remote {remote_locale}\n{remote_types}{far}\
                 -- locally {locale}, with the server options: {options}\n{local_types}{near}"
                );
                Layout { name, session, setup }
            },
        );
        let layouts = layouts.collect();
        if dice.one_in(2) {
            remote.run("ANALYZE");
        }
        let (settings, writes) = Default::default();
        Self { seed, layouts, settings, writes, moves_rows, local, _remote: remote, _workers }
    }

    /// Changes settings everywhere but in the oracle.
    pub fn configure(&mut self, settings: String) {
        for layout in &self.layouts[1..] {
            layout.session.run(&settings);
        }
        self.settings = settings;
    }

    /// Compares a query, unless the oracle refuses it. Returns whether it was compared.
    pub fn read(&self, sql: &str, ordered: bool) -> bool {
        let oracle = Outcome::of(&self.layouts[0].session, sql, ordered);
        if oracle.result.is_ok() {
            self.compare(sql, ordered, &oracle);
        }
        oracle.result.is_ok()
    }

    /// Compares a statement that changes something. Returns whether it succeeded.
    pub fn write(&mut self, sql: &str) -> bool {
        let oracle = Outcome::of(&self.layouts[0].session, sql, false);
        self.compare(sql, false, &oracle);
        self.writes += &format!("{sql};\n");
        oracle.result.is_ok()
    }

    /// Compares a MERGE and the table that it leaves, and undoes it. A layout may refuse it with a reason,
    /// as PostgreSQL does for a bare foreign table. Returns how many did not.
    pub fn try_merge(&self, merge: &str, table: &str) -> usize {
        let sql = format!("{merge}; TABLE {table}");
        let outcome = |Layout { session, .. }: &Layout| {
            let outcome = Outcome::of(session, &format!("SAVEPOINT m; {sql}"), false);
            session.run("ROLLBACK TO m; RELEASE m");
            outcome
        };
        let (oracle, refusal) = (outcome(&self.layouts[0]), Err("0A000".into()));
        let outcomes = self.layouts[1..].iter().map(|layout| (layout, outcome(layout)));
        let run = outcomes.filter(|(_, outcome)| outcome.result != refusal);
        run.inspect(|(layout, outcome)| self.judge(layout, &sql, outcome, &oracle)).count()
    }

    fn compare(&self, sql: &str, ordered: bool, oracle: &Outcome) {
        for layout in &self.layouts[1..] {
            self.judge(layout, sql, &Outcome::of(&layout.session, sql, ordered), oracle);
        }
    }

    fn judge(&self, layout: &Layout, sql: &str, outcome: &Outcome, oracle: &Outcome) {
        let (Self { seed, settings, writes, .. }, Layout { name, session, setup }) = (self, layout);
        if let Some(difference) = outcome.difference(oracle) {
            let explain = format!("ROLLBACK; {settings} EXPLAIN (VERBOSE, COSTS OFF) {sql}");
            let plan = session.try_run(&explain).unwrap_or_default().0.join("\n");
            panic!(
                "{setup}{writes}{settings}\n\n{sql};\n\n{plan}\n\n{difference}\n\
                 in the layout {name}; repeat with PROPERTY_SEED={seed} PROPERTY_CASES=1"
            );
        }
    }
}
