//! What a plan carries to the executor. Plans are copied and cached, so it is plain data.

mod lookup_join;
mod modify;
mod private;
mod routed_write;
pub mod row_identity;
mod scan;

pub use lookup_join::{
    LOOKUP_BATCH_GROWTH, LOOKUP_BATCH_ROWS, LOOKUP_FIRST_BATCH_ROWS, LookupKey, LookupPlan,
};
pub use modify::{Defaults, ModifyPrivate};
pub use private::{decode, encode};
pub use routed_write::{LocalPlan, NO_PARTITION, Route};
pub use scan::{Fetched, RemoteCode, ScanPlan, Splittable, partitions_among};
