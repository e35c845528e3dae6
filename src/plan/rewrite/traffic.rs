//! How much a finished plan is expected to send and fetch.
//!
//! Costs cannot tell plans apart here: a query that is sent whole is priced by its local rival.

use crate::{
    pg::{
        self, catalog,
        planner::{ForeignScan, Plan, PlannedStmt, Reading},
    },
    planned::{self, LOOKUP_BATCH_ROWS, ScanPlan},
};

/// What one statement costs in narrow rows, as by the defaults of `fdw_startup_cost` and
/// `fdw_tuple_cost`.
const STATEMENT: f64 = 500.0;
/// A row of this many bytes counts twice.
const DOUBLE_WIDTH: f64 = 100.0;
/// The remote must read and hash an input's row too, and a misjudged one costs the whole statement.
const SENT_ROW: f64 = 1.0;
/// What more a row costs that is fetched only to be sent on, as text, while its reader waits.
const RELAYED_ROW: f64 = 4.0;
/// A scan that is cut short still fetches its first batch.
const FIRST_BATCH: f64 = 100.0;
/// How many rows of a local partition are joined or grouped in the time that one is fetched.
const LOCAL_ROWS_PER_FETCHED: f64 = 10.0;
/// With fewer rows than this, planning again would cost more than it could save.
const FEW_ROWS: f64 = 300.0;

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Counting each scan once.
    statements: f64,
    repeated_statements: f64,
    rows: f64,
}

impl Traffic {
    pub const ENDLESS: Self =
        Self { statements: 0.0, repeated_statements: 0.0, rows: f64::INFINITY };

    pub fn total(self) -> f64 {
        (self.statements + self.repeated_statements) * STATEMENT + self.rows
    }

    pub fn is_worth_reducing(self) -> bool {
        self.rows > FEW_ROWS || self.repeated_statements > 1.0
    }

    /// The same, once one attempt has already been paid for.
    pub fn is_worth_reducing_further(self) -> bool {
        self.rows > 10.0 * FEW_ROWS || self.repeated_statements > 1.0
    }

    /// Whether even to save all of it would not be worth a worse plan for so many local rows.
    pub fn is_dwarfed_by(self, local_rows: f64) -> bool {
        self.repeated_statements <= 1.0 && self.total() * LOCAL_ROWS_PER_FETCHED < local_rows
    }

    pub fn is_far_above(self, other: Self) -> bool {
        self.total() > other.total() + STATEMENT
    }

    pub fn is_one_statement(self) -> bool {
        self.statements + self.repeated_statements <= 1.0
    }
}

pub fn of(statement: PlannedStmt) -> Traffic {
    let mut walk = Walk { statement, traffic: Traffic::default() };
    walk.visit(statement.top(), 1.0, 1.0);
    walk.traffic
}

struct Walk<'mcx> {
    statement: PlannedStmt<'mcx>,
    traffic: Traffic,
}

fn weight(plan: Plan, rows: f64) -> f64 {
    rows * (1.0 + f64::from(plan.width()) / DOUBLE_WIDTH)
}

impl<'mcx> Walk<'mcx> {
    /// The node is run `loops` times, and asked for this `fraction` of its rows.
    fn visit(&mut self, plan: Plan<'mcx>, loops: f64, fraction: f64) {
        pg::check_stack_depth();
        let (scan, children) = (plan.as_foreign_scan(), plan.children());
        let private = scan.and_then(private_of);
        let rows = private.as_ref().and_then(|it| it.expected_rows).unwrap_or(plan.rows());
        if scan.is_some() {
            self.traffic.statements += 1.0;
            self.traffic.repeated_statements += loops - 1.0;
            self.traffic.rows += loops * weight(plan, (rows * fraction).max(FIRST_BATCH).min(rows));
        }
        let inputs = private.map(|it| it.inputs).unwrap_or_default();
        let sent = inputs.iter().filter_map(|id| self.statement.subplan(*id));
        self.traffic.rows += sent.map(|top| SENT_ROW * weight(top, top.rows())).sum::<f64>();
        // The others of a scan that has inputs serve only its fallback.
        let ids = plan.init_plans().iter().map(|subplan| subplan.plan_id());
        for id in ids.filter(|id| inputs.is_empty() || inputs.contains(id)) {
            if let Some(top) = self.statement.subplan(id) {
                let before = self.traffic.rows;
                self.visit(top, if top.has_outer_parameters() { loops } else { 1.0 }, 1.0);
                if inputs.contains(&id) {
                    self.traffic.rows += (self.traffic.rows - before) * RELAYED_ROW;
                }
            }
        }
        let seen = children.iter().map(|child| child.rows()).fold(rows, f64::max);
        for subplan in plan.subplans() {
            if let Some(top) = self.statement.subplan(subplan.plan_id()) {
                let is_repeated = top.has_outer_parameters() && !subplan.useHashTable();
                self.visit(
                    top,
                    if is_repeated { loops * (seen * fraction).max(2.0) } else { 1.0 },
                    1.0,
                );
            }
        }
        if scan.is_none() {
            self.visit_children(plan, &children, loops, fraction);
        }
    }

    fn visit_children(&mut self, plan: Plan, children: &[Plan<'mcx>], loops: f64, fraction: f64) {
        for (position, child) in children.iter().copied().enumerate() {
            let outer_rows = (children[0].rows() * fraction).max(1.0);
            let (loops, fraction) = match (plan.reading(), position) {
                (Reading::Blocking, _) => (loops, 1.0),
                (Reading::Limit, _) => (loops, share_under_limit(plan, child)),
                (Reading::ForEachOuterRow, 1) => (loops * outer_rows, 1.0),
                (Reading::ForEachBatch, 1..) if child.as_foreign_scan().is_some() => {
                    self.traffic.rows += loops * SENT_ROW * outer_rows;
                    (loops * (outer_rows / LOOKUP_BATCH_ROWS as f64).ceil(), fraction)
                }
                _ => (loops, fraction),
            };
            self.visit(child, loops, fraction);
        }
    }
}

/// The planner charges a Limit for the share of its input that it reads, an offset included.
fn share_under_limit(limit: Plan, input: Plan) -> f64 {
    let run = |plan: Plan| (plan.total_cost() - input.startup_cost()).max(1e-9);
    (run(limit) / run(input)).min(1.0)
}

fn private_of(scan: ForeignScan) -> Option<ScanPlan> {
    catalog::is_our_server(scan.server()).then(|| planned::decode(scan.private()))
}
