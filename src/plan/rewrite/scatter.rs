//! Makes a query the combination of pieces: one for each partition of a table that it reads, or for
//! each branch of a UNION ALL.

use super::{
    aggregates, extract, from_clause,
    gate::{self, LateKey},
    levels, route,
    survey::Survey,
    ties::Ties,
};
use crate::pg::{List, Oid, memory::Memory, node::*, relation::system};

/// Each is planned by itself, and has its own copy of any input.
const MAX_PIECES: usize = 64;
/// The rows that it must save, for a partition to be read by more than one piece.
const WORTH_READING_AGAIN: f64 = 3000.0;

/// What is divided.
#[derive(Clone, Copy)]
enum Anchor<'mcx> {
    Table(RangeTblEntry<'mcx>),
    /// The entry of a subquery.
    Union(RangeTblEntry<'mcx>),
}

/// Divides the table with this tag, or a union that it is in. `finish` makes a piece ready to be
/// sent, or refuses it. `rows` estimates those of any query.
pub fn scatter<'mcx>(
    query: Query<'mcx>,
    table: u32,
    survey: &Survey,
    rows: &dyn Fn(Query<'mcx>) -> f64,
    finish: &dyn Fn(Query<'mcx>) -> Option<Query<'mcx>>,
) -> Option<Query<'mcx>> {
    is_plain_level(query).then_some(())?;
    // Dividing any table to which it is tied divides it too.
    let is_leader = |entry: &RangeTblEntry| {
        entry.is_partitioned()
            && entry.inh()
            && (entry.tag() == table || Ties::find(query, *entry, survey).tables.contains(&table))
    };
    let leaders: Vec<_> = levels::entries(query).filter(is_leader).collect();
    let keys: Vec<_> = leaders.iter().map(|it| gate::late_key(query, *it, survey)).collect();
    for (leader, key) in leaders.iter().zip(&keys) {
        if let LateKey::Equals(key) = key {
            return one_of(query.copy(), leader.tag(), *key, survey, finish);
        }
    }
    keys.iter().all(|key| matches!(key, LateKey::Passes(_))).then_some(())?;
    let mut tags = [table].into_iter().chain(leaders.iter().map(|it| it.tag()));
    each_of(
        query.copy(),
        tags.find(|tag| find_anchor(query, *tag).is_some())?,
        survey,
        rows,
        finish,
    )
}

fn is_plain_level(query: Query) -> bool {
    query.common_tables().is_empty() && query.set_operations().is_none()
}

/// A query with the same rows as `query`, and the index of a subquery in it that may be replaced with the
/// UNION ALL of pieces, one for each part of the table with this tag, or of a union that it is in.
/// With `by_partitions`, a part is made of whole partitions of the table's first level.
pub fn combination<'mcx>(
    query: Query<'mcx>,
    table: u32,
    by_partitions: bool,
    survey: &Survey,
) -> Option<(Query<'mcx>, u32)> {
    is_plain_level(query).then_some(())?;
    let (path, anchor) = find_anchor(query, table)?;
    let mut ties = match anchor {
        Anchor::Table(_) if !survey.is_partitionwise.get() => return None,
        Anchor::Table(entry) => by_partitions.then(|| Ties::find(query, entry, survey)),
        Anchor::Union(_) => None,
    };
    let mut is_divisible = |level: Query| {
        !levels::combines_rows(level)
            || ties.as_mut().is_some_and(|ties| ties.keeps_partitions_apart(level))
    };
    let is_limited = |level: Query| level.limit().or(level.offset()).is_some();
    let thinned: Vec<_> =
        levels::entries(query).filter(|it| it.is_thinned()).map(|it| it.subquery()).collect();
    let mut inner = path[1..].iter().filter(|level| !thinned.contains(level));
    inner.all(|level| !is_limited(*level) && is_divisible(*level)).then_some(())?;
    // A union's branches are not repeated either, since each goes to one piece.
    let mut divided = path.clone();
    if let Anchor::Union(entry) = anchor {
        divided.extend(entry.subquery().levels().into_iter().map(|(level, _)| level));
    }
    levels::shares_only_repeatable(query, &divided).then_some(())?;
    // A function's rows may be made after DISTINCT ON, and must not go through it again.
    (!(query.hasTargetSRFs() && query.hasDistinctOn())).then_some(())?;
    let only_distinct = !query.is_grouped() && query.windows().is_empty();
    let (outer, index) = match only_distinct || is_divisible(query) {
        true => (merging(query, false), 1),
        false => combining(query)?,
    };
    let inner = outer.rt_fetch(index).subquery();
    if inner.is_grouped() || !inner.distinct_clause().is_empty() {
        outer.rt_fetch(index).set_tag(RangeTblEntry::GROUPS);
    }
    Some((outer, index))
}

/// The table with this tag, if it is that table which such a subquery's pieces divide.
pub fn divided_table(subquery: Query, table: u32) -> Option<RangeTblEntry> {
    let (_, Anchor::Table(entry)) = find_anchor(subquery, table)? else { return None };
    Some(entry)
}

/// For a table whose rows may be in any of its partitions.
fn each_of<'mcx>(
    query: Query<'mcx>,
    table: u32,
    survey: &Survey,
    rows: &dyn Fn(Query<'mcx>) -> f64,
    finish: &dyn Fn(Query<'mcx>) -> Option<Query<'mcx>>,
) -> Option<Query<'mcx>> {
    let (outer, index) = combination(query, table, true, survey)?;
    let all = levels::entry_tagged(outer, table).and_then(|it| survey.rows_in(it, it.relid()));
    let are_fewer = |shares: &Vec<Query<'mcx>>| {
        let each: Vec<_> = shares.iter().map(|share| rows(*share)).collect();
        let together = each.iter().product::<f64>().min(all.unwrap_or(0.0));
        together > 2.0 * each.iter().sum::<f64>() + WORTH_READING_AGAIN
    };
    let shares = aggregates::by_distinct_column(outer, index).filter(are_fewer);
    let mut pieces = Vec::new();
    for inner in shares.unwrap_or_else(|| vec![outer.rt_fetch(index).subquery()]) {
        pieces.extend(pieces_of(inner, table, survey, finish)?);
    }
    outer.rt_fetch(index).set_subquery(Query::union_all(&pieces));
    Some(outer)
}

fn pieces_of<'mcx>(
    inner: Query<'mcx>,
    table: u32,
    survey: &Survey,
    finish: &dyn Fn(Query<'mcx>) -> Option<Query<'mcx>>,
) -> Option<Vec<Query<'mcx>>> {
    match find_anchor(inner, table)? {
        (path, Anchor::Table(entry)) => {
            let level = *path.last().expect("the table is at some level");
            let gated = |(partition, piece)| {
                let gate = gate_for(level, entry, partition, survey);
                finish(piece).map(|piece| gate.map_or(piece, |gate| gate::gated(piece, gate)))
            };
            by_partition(inner, entry, survey)?.into_iter().map(gated).collect()
        }
        (_, Anchor::Union(entry)) => {
            by_branch(inner, entry, table)?.into_iter().map(finish).collect()
        }
    }
}

/// A condition without which the level has no rows in the piece for this partition of `table`.
fn gate_for<'mcx>(
    level: Query<'mcx>,
    table: RangeTblEntry<'mcx>,
    partition: Oid,
    survey: &Survey,
) -> Option<Node<'mcx>> {
    let position = survey.partitioning(table).partitions.iter().position(|it| *it == partition)?;
    let needed = from_clause::sources(level).into_iter().filter(|source| !source.is_nullable);
    let of_source = |entry: RangeTblEntry<'mcx>| {
        let (LateKey::Passes(late), own) =
            (gate::late_key(level, entry, survey), survey.partitioning(entry))
        else {
            return None;
        };
        let condition = gate::condition_for(&own, *own.partitions.get(position)?, &late)?;
        Ties::find(level, table, survey).tables.contains(&entry.tag()).then_some(condition)
    };
    let tables = needed.map(|source| level.rt_fetch(source.index));
    let all: List<_> = tables.filter(|it| it.is_partitioned()).filter_map(of_source).collect();
    Some(all_of(Memory::of_node(all.get(0)?), all))
}

/// For a table whose rows are all in the partition of `key`, whichever that turns out to be.
fn one_of<'mcx>(
    query: Query<'mcx>,
    table: u32,
    key: Node<'mcx>,
    survey: &Survey,
    finish: &dyn Fn(Query<'mcx>) -> Option<Query<'mcx>>,
) -> Option<Query<'mcx>> {
    let (outer, table) = (merging(query, true), levels::entry_tagged(query, table)?);
    let (partitions, pieces): (Vec<_>, Vec<_>) =
        by_partition(query, table, survey)?.into_iter().unzip();
    let gated = |(piece, condition)| Some(gate::gated(finish(piece)?, condition));
    let pieces: Vec<_> = pieces
        .into_iter()
        .zip(gate::conditions(&partitions, key)?)
        .map(gated)
        .collect::<Option<_>>()?;
    outer.rt_fetch(1).set_subquery(Query::union_all(&pieces));
    Some(outer)
}

/// What to divide, and the levels down to it. No outer join may be able to make NULLs of it, or each
/// piece would add those that another finds a match for.
fn find_anchor(query: Query, table: u32) -> Option<(Vec<Query>, Anchor)> {
    let has_table = |entry: RangeTblEntry| match entry.kind() {
        RteKind::Subquery => levels::entry_tagged(entry.subquery(), table).is_some(),
        _ => entry.tag() == table,
    };
    let source =
        from_clause::sources(query).into_iter().find(|it| has_table(query.rt_fetch(it.index)))?;
    let entry =
        Some(query.rt_fetch(source.index)).filter(|it| !source.is_nullable && !it.is_input())?;
    if entry.kind() == RteKind::Relation {
        return (entry.is_partitioned() && entry.inh())
            .then(|| (vec![query], Anchor::Table(entry)));
    }
    if entry.subquery().set_operations().is_some() {
        return Some((vec![query], Anchor::Union(entry)));
    }
    let (path, anchor) = find_anchor(entry.subquery(), table)?;
    Some(([vec![query], path].concat(), anchor))
}

/// A query that sorts, limits and makes distinct the rows of `query`'s pieces, which is its first
/// entry. With `is_sole`, only one of them will have any rows.
pub fn merging(query: Query, is_sole: bool) -> Query {
    let entries: Vec<_> = query.targets().iter().map(|entry| entry.copy()).collect();
    for (entry, name) in query.targets().iter().map(|entry| (entry, entry.name())) {
        entry.set_resjunk(false);
        entry.set_name(name.as_deref().unwrap_or("key"));
    }
    let outer = query.enclosed();
    outer.set_targets(entries.iter().map(|entry| entry.with_expr(entry.column(1))).collect());
    outer.set_sort_clause(query.sort_clause());
    if is_sole {
        return outer;
    }
    outer.set_distinct_clause(query.distinct_clause());
    outer.set_has_distinct_on(query.hasDistinctOn());
    outer.set_limit(query.limit());
    outer.set_offset(query.offset());
    outer.set_limit_option(query.limitOption());
    if let (Some(limit), Some(offset)) = (query.limit(), query.offset()) {
        // Either may be as large as its type allows. If either is NULL, so is the sum.
        let [limit, offset] = [limit, offset]
            .map(|it| it.duplicate().passed_to("int8smaller", &[Node::bigint(1 << 61)]));
        query.set_limit(Some(limit.passed_to("int8pl", &[offset])));
    }
    query.set_offset(None);
    outer
}

/// Leaves the query only what must see the rows of all pieces, and gives the index of the rest.
fn combining(query: Query) -> Option<(Query, u32)> {
    let all = from_clause::sources(query).iter().map(|source| source.index).collect();
    let grouped = query.copy();
    match extract::groups(grouped, &all) {
        Some(index) => Some((grouped, index)),
        None => Some((query, extract::rows(query, &all, &|_| true)?)),
    }
}

fn by_partition<'mcx>(
    query: Query<'mcx>,
    table: RangeTblEntry<'mcx>,
    survey: &Survey,
) -> Option<Vec<(Oid, Query<'mcx>)>> {
    let (live, tied) =
        (route::live_partitions(table, survey), Ties::find(query, table, survey).tables);
    (2..=MAX_PIECES).contains(&live.len()).then_some(())?;
    let piece = |(position, partition)| {
        let piece = query.copy();
        route::to_partition(piece, &tied, position, survey)?;
        name_partition(piece, table.tag());
        Some((partition, piece))
    };
    live.into_iter().map(piece).collect()
}

/// Makes a constant of each output that is the table's `tableoid`, which no remote could give.
fn name_partition(piece: Query, table: u32) {
    let is_table =
        |index: u32| piece.rt_fetch(index).tag() == table && piece.rt_fetch(index).is_foreign();
    let sources = from_clause::sources(piece);
    let Some(source) = sources.iter().find(|it| is_table(it.index) && !it.is_nullable) else {
        return;
    };
    for entry in piece.targets() {
        let is_its =
            |var: Var| (var.varno() as u32, var.varattno()) == (source.index, system::TABLE_OID);
        if entry.expr().cast::<Var>().is_some_and(is_its) {
            entry.set_expr(Node::oid(piece.rt_fetch(source.index).relid()));
        }
    }
}

fn by_branch<'mcx>(
    query: Query<'mcx>,
    union: RangeTblEntry<'mcx>,
    table: u32,
) -> Option<Vec<Query<'mcx>>> {
    let union = union.subquery();
    let is_bare = union.common_tables().is_empty() && union.limit().or(union.offset()).is_none();
    let is_other = |part: Node| {
        part.cast::<SetOperationStmt>()
            .is_some_and(|it| !it.all() || it.op() != SetOperationKind::SETOP_UNION)
    };
    (is_bare && !union.set_operations()?.node().any(is_other)).then_some(())?;
    let branches = union.rtable().iter().filter(|entry| entry.kind() == RteKind::Subquery);
    let branches: Vec<_> = branches.map(|entry| entry.subquery()).collect();
    let piece = |branch: &Query<'mcx>| {
        let piece = query.copy();
        let Anchor::Union(entry) = find_anchor(piece, table)?.1 else { return None };
        levels::stands_alone(*branch).then_some(())?;
        entry.set_subquery(converted(branch.copy(), union)?);
        Some(piece)
    };
    (branches.len() <= MAX_PIECES).then(|| branches.iter().map(piece).collect())?
}

/// A branch whose outputs have the union's types and collations.
fn converted<'mcx>(branch: Query<'mcx>, union: Query<'mcx>) -> Option<Query<'mcx>> {
    let pairs =
        || branch.shown().zip(union.shown()).map(|(own, common)| (own.expr(), common.expr()));
    pairs().all(|(own, common)| own.collation() == common.collation()).then_some(())?;
    if pairs().all(|(own, common)| own.type_id() == common.type_id()) {
        return Some(branch);
    }
    // A nested union may convert twice, with another result.
    (union.rtable().iter().filter(|entry| entry.kind() == RteKind::Subquery).count() == 2)
        .then_some(())?;
    let converted = branch.selected();
    let convert = |(entry, common): (TargetEntry<'mcx>, TargetEntry)| {
        let value = entry.expr().implicitly_as(common.expr().type_id())?;
        Some(entry.with_expr(value.explicitly_as(value.type_id())))
    };
    converted.set_targets(
        converted.targets().iter().zip(union.shown()).map(convert).collect::<Option<List<_>>>()?,
    );
    Some(converted)
}
