//! What EXPLAIN shows of our nodes.

use super::{
    ForeignModify, direct::DirectModify, scan::Scan, write::Rows, writing_query::WritingQuery,
};
use crate::{
    options::{Mapping, settings::EXPLAIN_REMOTE_PLAN},
    pg::{Result, catalog, executor::ForeignScanState, explain::Explain},
    planned::{self, ScanPlan},
    session::{Effect, Meter, Request, pool},
};

pub fn explain_scan(state: ForeignScanState, explain: Explain) -> Result<()> {
    let plan: ScanPlan = planned::decode(state.scan().private());
    plan.relations.iter().for_each(|relations| explain.text("Relations", relations));
    if !plan.inputs.is_empty() {
        explain.count("Local Inputs", plan.inputs.len() as u64);
    }
    state.private::<Scan>().inspect(|scan| explain_run(scan, explain));
    if !explain.verbose() {
        return Ok(());
    }
    explain.text("Remote SQL", &plan.statement.sql);
    if !plan.kept_local.is_empty() {
        explain.text("Kept Local", &plan.kept_local.join("; "));
    }
    if EXPLAIN_REMOTE_PLAN.get() {
        explain.lines("Remote Plan", &remote_plan(&plan, explain.costs())?);
    }
    let meter = state.private::<Scan>().map(|scan| scan.node.meter.clone());
    let meter =
        meter.or_else(|| state.private::<DirectModify>().map(|modify| modify.node.meter.clone()));
    let meter = meter.or_else(|| state.private::<WritingQuery>().map(|it| it.node.meter.clone()));
    meter.iter().for_each(|meter| explain_traffic(meter, explain));
    Ok(())
}

fn explain_run(scan: &Scan, explain: Explain) {
    if scan.has_fallen_back() {
        explain.text("Fallback", "used");
    }
    if let Some(connections) = &*scan.connections.borrow() {
        explain.count("Scan Connections", *connections.as_ref().unwrap_or(&1) as u64);
        connections.as_ref().err().inspect(|why| explain.text("Not Split", why));
    }
}

pub fn explain_modify(modify: &ForeignModify, explain: Explain) -> Result<()> {
    if !explain.verbose() {
        return Ok(());
    }
    let target = &modify.target;
    match Rows::new(target, &target.table())? {
        Rows::Insert(inserter) => {
            explain.text("Remote SQL", &inserter.sample_sql());
            let size = if target.needs_each_outcome() { 1 } else { inserter.rows_per_statement };
            explain.count("Batch Size", size as u64);
        }
        Rows::Update(mut updater) => explain.text("Remote SQL", &updater.sample_sql()),
    }
    explain_traffic(&target.meter, explain);
    Ok(())
}

fn explain_traffic(meter: &Meter, explain: Explain) {
    if explain.analyze() {
        let counters = meter.read();
        explain.count("Round Trips", counters.round_trips);
        explain.count("Remote Rows", counters.rows);
        explain.count("Bytes Received", counters.bytes_received);
        explain.count("Bytes Sent", counters.bytes_sent);
        if explain.timing() {
            explain.milliseconds("Remote Wait", counters.waited.as_secs_f64() * 1e3);
        }
    }
}

/// The parameters' values may not exist yet, so the remote is asked for a plan that suits any.
fn remote_plan(plan: &ScanPlan, costs: bool) -> Result<Vec<String>> {
    let role = plan.check_as.map_or_else(catalog::current_user, Into::into);
    let connection = pool::get(&Mapping::get(role, plan.server.into()))?;
    let Some(sql) = &plan.statement.for_explain else {
        return Ok(vec![
            "not available: the plan was cached before the setting was turned on".into(),
        ]);
    };
    let rows = connection
        .submit(Request::new(Effect::None, format!("EXPLAIN (COSTS {costs}) {sql}")))?
        .text_rows()?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}
