//! Headers and arguments as JSON. The parser's own limit on nesting bounds the recursion.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_message::{MAX_NAME_BYTES, MAX_NESTING, Table, Value};
use serde_json::{Map, Value as Json};

use super::error::{Failure, Result};

pub(super) fn table_to_json(table: &Table) -> Json {
    Json::Object(table.iter().map(|(name, value)| (name.to_string(), value_to_json(value))).collect())
}

pub(super) fn value_to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::U64(number) => (*number).into(),
        Value::Timestamp(time) => time.as_secs().into(),
        Value::String(text) | Value::Untyped(text) => text.as_str().into(),
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes).into(), Json::from),
        Value::List(items) => items.iter().map(value_to_json).collect(),
        Value::Table(table) => table_to_json(table),
        number => number.as_integer().map_or_else(|| number.as_float().into(), Json::from),
    }
}

pub(super) fn table_from_json(object: &Map<String, Json>) -> Result<Table> {
    read_table(object, 1)
}

fn read_table(object: &Map<String, Json>, depth: usize) -> Result<Table> {
    let mut table = Table::new();
    for (name, value) in object {
        if name.len() > MAX_NAME_BYTES {
            return Err(Failure::bad_request(format!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        table.push(name.as_str(), read_value(value, depth)?);
    }
    Ok(table)
}

fn read_value(value: &Json, depth: usize) -> Result<Value> {
    Ok(match value {
        Json::Array(_) | Json::Object(_) if depth >= MAX_NESTING => {
            return Err(Failure::bad_request(format!("values nest at most {MAX_NESTING} deep")));
        }
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => (number.as_i64().map(Value::I64))
            .or(number.as_u64().map(Value::U64))
            .unwrap_or_else(|| Value::F64(number.as_f64().unwrap_or(f64::NAN))),
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => Value::List(items.iter().map(|it| read_value(it, depth + 1)).collect::<Result<_>>()?),
        Json::Object(object) => Value::Table(read_table(object, depth + 1)?),
    })
}
