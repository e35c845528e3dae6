//! Offers the planner remote ways to compute a query's parts, and turns the chosen one into a plan.
//!
//! Scans, joins and groupings are built up as the planner builds its own relations, each a
//! [`Candidate`](candidate::Candidate). Anything more is lowered from the query as it was written,
//! which [`planner_hook`] sets aside before the planner changes it.

mod candidate;
mod census;
mod cost;
mod create;
pub mod defaults;
pub mod direct;
mod fence;
mod group;
mod guess;
mod join;
pub mod late_routing;
pub mod lookup;
mod merge_target;
mod mounted;
mod named_keys;
mod order;
mod parameterized;
mod piece;
pub mod planner_hook;
mod planning;
pub mod revalidate;
mod rewrite;
mod rivals;
pub mod routed_write;
mod runtime_prune;
mod sample;
mod scan;
mod sendable;
pub mod shards;
mod split;
pub mod statistics;
mod substitute;
mod system_columns;
pub mod targets;
mod upper;
mod volatile;
mod whole;
mod work;
mod writable_with;
mod writers;

pub use create::{create_plan, is_async_capable};
pub use join::add_join_paths;
pub use planning::around_planner;
pub use rewrite::local_part::hide_if_of_other_piece;
pub use scan::{add_scan_paths, size_scan};
pub use upper::add_upper_paths;
pub use whole::add_whole_query_path;
