//! A Foreign Scan that reads.

mod fallback;
mod fetch;
mod foreign_scan;
mod keys;
mod pace;
mod parts;
pub mod recheck;
mod recording;
mod split;

pub use foreign_scan::Scan;
