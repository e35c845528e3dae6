//! The experiments. Each starts its own servers, and prints one section of the report.

mod applications;
mod archive;
mod churn;
mod data;
mod fetch;
mod headline;
mod partitions;
mod shards;
mod snapshot;
mod split_scan;
mod tpch;
mod two_shards;
mod update;

use crate::Size;

type Group = (&'static str, fn(Size));

pub const GROUPS: [Group; 12] = [
    ("headline", headline::run),
    ("update", update::run),
    ("applications", applications::run),
    ("fetch", fetch::run),
    ("split_scan", split_scan::run),
    ("tpch", tpch::run),
    ("churn", churn::run),
    ("partitions", partitions::run),
    ("archive", archive::run),
    ("shards", shards::run),
    ("two_shards", two_shards::run),
    ("snapshot", snapshot::run),
];
