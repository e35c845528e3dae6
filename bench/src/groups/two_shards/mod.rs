//! Two shards on servers of their own, beside one plain server and beside Citus.

mod analytics;
mod layout;
mod pgbench;

use crate::Size;
use crate::report::section;
use layout::Layouts;

pub fn run(size: Size) {
    let layouts = Layouts::start();
    let citus = match layouts.citus() {
        Some(citus) => format!(
            "Citus {} on PostgreSQL {} has a coordinator and two workers, with `shard_count` 2 and \
             `enable_repartition_joins`.",
            citus.value("SELECT extversion FROM pg_extension WHERE extname = 'citus'"),
            citus.value("SELECT split_part(current_setting('server_version'), ' ', 1)"),
        ),
        None => "Citus is left out, since `CITUS_PG_CONFIG` is not set.".into(),
    };
    section(
        "Two shards",
        &format!(
            "Ours has a local server and two remote ones, with no added delay. The plain server has \
             all the data, and no wrapper. {citus}"
        ),
    );
    analytics::run(size, &layouts);
    pgbench::run(size, &layouts);
}
