//! Cut links, stalls and crashes lose nothing, and hang nothing.

mod bank;
mod links;
mod soak;
mod stalls;
mod two_phase;

/// The SQLSTATE of a commit whose outcome is unknown.
const UNKNOWN: &str = "08007";
