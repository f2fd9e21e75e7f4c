//! Builds statements. Only numbers and our own names are ever put in their text; all else is bound.

use super::dialect::Dialect;

/// An INSERT has a power of two of rows, up to this many and about this size. So few forms of it need preparing.
const MAX_ROWS: usize = 512;
const MAX_BYTES: usize = 4 << 20;
/// How many keys one condition lists.
pub(super) const MAX_LISTED: usize = 1000;

#[derive(Clone)]
pub(super) enum Value {
    Number(i64),
    Bytes(Vec<u8>),
    Text(String),
}

/// Columns are signed, so the largest times wrap round, and come back as they were.
impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.cast_signed())
    }
}

pub(super) struct Statement {
    pub(super) text: String,
    pub(super) values: Vec<Value>,
}

impl<T: Into<String>> From<T> for Statement {
    fn from(text: T) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }
}

/// Every table's first column is the node, which rows leave out.
pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) key: &'static [&'static str],
    pub(super) others: &'static [&'static str],
    /// An INSERT replaces a row that is there.
    pub(super) replaces: bool,
}

impl Table {
    pub(super) fn insert(&self, dialect: Dialect, node: i64, rows: Vec<Vec<Value>>) -> Vec<Statement> {
        let (mut rows, mut statements) = (rows.into_iter(), Vec::new());
        let columns = [self.key, self.others].concat();
        while rows.len() > 0 {
            let mut bytes = 0;
            let fits = |row: &&Vec<Value>| {
                let had_room = bytes < MAX_BYTES;
                bytes += row.iter().map(|value| if let Value::Bytes(it) = value { it.len() } else { 8 }).sum::<usize>();
                had_room
            };
            let count = 1 << rows.as_slice().iter().take(MAX_ROWS).take_while(fits).count().ilog2();
            let mut placeholders = (1..).map(|number| dialect.placeholder(number));
            let mut tuple = || format!("({node}, {})", join(placeholders.by_ref().take(columns.len())));
            let tuples = join((0..count).map(|_| tuple()));
            let mut text = format!("INSERT INTO {} (node, {}) VALUES {tuples}", self.name, columns.join(", "));
            if self.replaces {
                text += &dialect.or_replace(&[&["node"], self.key].concat(), self.others);
            }
            statements.push(Statement { text, values: rows.by_ref().take(count).flatten().collect() });
        }
        statements
    }

    /// Of the rows that meet `condition`, which may be empty and otherwise ends in AND, those with a listed `column`.
    pub(super) fn delete(&self, node: i64, condition: &str, column: &str, rising: &[u64]) -> Vec<Statement> {
        let delete =
            |part| format!("DELETE FROM {} WHERE node = {node} AND {condition}{}", self.name, among(column, part));
        rising.chunks(MAX_LISTED).map(|part| delete(part).into()).collect()
    }

    pub(super) fn select(&self, node: i64, condition: &str) -> Statement {
        let columns = [self.key, self.others].concat().join(", ");
        format!("SELECT {columns} FROM {} WHERE node = {node}{condition}", self.name).into()
    }
}

/// A condition. There is at least one number.
pub(super) fn among(column: &str, rising: &[u64]) -> String {
    match (rising[0], rising[rising.len() - 1]) {
        (first, last) if last - first == rising.len() as u64 - 1 => format!("{column} BETWEEN {first} AND {last}"),
        _ => format!("{column} IN ({})", join(rising.iter().map(u64::to_string))),
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
