//! The experiments. Each starts its own servers, and prints one section of the report.

mod churn;
mod data;
mod fetch;
mod headline;
mod partitions;
mod shards;
mod tpch;
mod update;

use crate::Size;

type Group = (&'static str, fn(Size));

pub const GROUPS: [Group; 7] = [
    ("headline", headline::run),
    ("update", update::run),
    ("fetch", fetch::run),
    ("tpch", tpch::run),
    ("churn", churn::run),
    ("partitions", partitions::run),
    ("shards", shards::run),
];
