//! The executor's structures.

mod append;
mod expression;
mod intercept;
mod modify;
mod scan;
mod slot;
mod state;

pub use append::AsyncRequest;
pub use expression::Expression;
pub use modify::{ModifyTableState, ResultRel};
pub use scan::{CustomScanState, ForeignScanState};
pub use slot::{RowStore, Slot};
pub use state::{Consumer, EState, LimitState, PlanState, QueryDesc};

pub use super::planner::ModifyTable;
