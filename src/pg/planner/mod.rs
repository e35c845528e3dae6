//! The planner's structures.

mod order;
mod path;
mod plan;
mod rel;
mod root;

pub use order::PathKey;
pub use path::*;
pub use plan::*;
pub use rel::*;
pub use root::*;
