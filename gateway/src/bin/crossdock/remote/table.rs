//! Lays out the API's JSON for people. Every cell is escaped here, so no command can forget to.

use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use serde_json::Value;

use super::text::{escape, span, time};

const ABSENT: &str = "-";

/// A heading, a JSON pointer into each item, and how to write what is there.
pub(super) struct Column(pub(super) &'static str, pub(super) &'static str, pub(super) Form);

#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    Count,
    Rate,
    Bytes,
    /// From milliseconds.
    Span,
    /// From Unix milliseconds.
    Time,
    With(fn(&Value) -> String),
}

impl Column {
    fn cell(&self, item: &Value) -> Option<String> {
        let Self(_, pointer, form) = self;
        let value = item.pointer(pointer).filter(|value| !value.is_null())?;
        let text = match (form, value.as_u64()) {
            (Form::Count, Some(count)) => HumanCount(count).to_string(),
            (Form::Bytes, Some(bytes)) => ByteSize(bytes).to_string(),
            (Form::Span, Some(milliseconds)) => span(milliseconds),
            (Form::Time, Some(milliseconds)) => time(milliseconds),
            (Form::Rate, _) => format!("{:.1}", value.as_f64()?),
            (Form::With(write), _) => write(value),
            _ => plain(value),
        };
        (!text.is_empty()).then(|| escape(&text))
    }
}

/// Any JSON, without the punctuation of its outer level.
pub(super) fn plain(value: &Value) -> String {
    let inner = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Array(items) => items.iter().map(inner).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}={}", inner(value))).collect::<Vec<_>>().join(", ")
        }
        other => inner(other),
    }
}

/// A line for each item.
pub(super) fn rows(items: &[Value], columns: &[Column]) -> String {
    let mut table = Table::new();
    table.set_header(columns.iter().map(|column| column.0));
    for item in items {
        table.add_row(columns.iter().map(|column| column.cell(item).unwrap_or_else(|| ABSENT.into())));
    }
    for (laid_out, Column(_, _, form)) in table.column_iter_mut().zip(columns) {
        if matches!(form, Form::Count | Form::Rate | Form::Bytes | Form::Span) {
            laid_out.set_cell_alignment(CellAlignment::Right);
        }
    }
    finish(table)
}

/// A line for each field that one item has.
pub(super) fn fields(item: &Value, columns: &[Column]) -> String {
    let width = columns.iter().map(|column| column.0.len()).max().unwrap_or_default();
    columns.iter().filter_map(|column| Some(format!("{:width$}  {}\n", column.0, column.cell(item)?))).collect()
}

fn finish(mut table: Table) -> String {
    table.load_style(presets::NOTHING);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
