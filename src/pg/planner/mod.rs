//! The planner's structures.

mod append;
mod cost;
mod finished;
mod handles;
mod join;
mod order;
mod path;
mod plan;
mod rel;
mod root;

pub use append::{may_prune, parallel_setup_cost};
pub use cost::{Costs, Estimate, clamp_rows};
pub use finished::Reading;
pub use handles::*;
pub use join::Join;
pub use rel::UpperStage;
