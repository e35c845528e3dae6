//! Random statements that name their row by a parameter, and run with a generic plan.

use super::Dice;
use super::query::{Generator, columns_of};
use super::schema::{Table, Type};

/// Prepares one, and runs it for a few keys.
pub fn script(dice: &Dice, tables: &[Table]) -> String {
    let (table, generator) = (dice.pick(tables), Generator::new(dice, tables));
    let (name, scope, column) = (&table.name, columns_of(table, "w"), dice.pick(&table.columns));
    let expression = |type_| generator.expression(type_, &scope, 1);
    let value = expression(column.type_);
    let filter = dice.maybe(2, || format!(" AND {}", expression(Type::Bool)));
    let statement = match dice.between(0, 4) {
        0 => format!("DELETE FROM {name} w WHERE w.id = $1{filter} RETURNING w.*"),
        1 | 2 => format!(
            "UPDATE {name} w SET {} = {} WHERE w.id = $1{filter} RETURNING w.*",
            column.name,
            column.fit(&value)
        ),
        _ => format!("SELECT w.id, {value} FROM {name} w WHERE w.id = $1{filter}"),
    };
    let calls: String =
        (0..4).map(|_| format!("EXECUTE keyed ({}); ", dice.between(0, 14))).collect();
    format!(
        "DEALLOCATE ALL; SET LOCAL plan_cache_mode = force_generic_plan; PREPARE keyed (int) AS {statement}; {calls}"
    )
}
