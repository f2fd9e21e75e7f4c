//! Holds selectors against a plain model, which shares no code with them.
//!
//! The model is a binary tree, printed with as few parentheses as precedence allows, and evaluated by the
//! specification's own expansions of `BETWEEN` and `IN`.

use crossdock_message::Value;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixture::*;

const NAMES: [&str; 3] = ["a", "b", "c"];
const TEXTS: [&str; 7] = ["", "2", "-1", "1.5", "true", "false", "it's"];

#[derive(Clone, Debug)]
enum Tree {
    Literal(Value),
    Header(usize),
    Minus(Box<Tree>),
    Not(Box<Tree>),
    Binary(Box<Tree>, &'static str, Box<Tree>),
    Between(bool, Box<[Tree; 3]>),
    In(bool, usize, Vec<&'static str>),
    Like(bool, usize, String),
    IsNull(bool, usize),
}

fn binary(left: &Tree, operator: &'static str, right: &Tree) -> Tree {
    Tree::Binary(left.clone().into(), operator, right.clone().into())
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Tree {
    fn print(&self, surrounding: u8) -> String {
        let not = |is_negated: &bool| if *is_negated { "not " } else { "" };
        let (precedence, text) = match self {
            Self::Literal(Value::String(text)) => (7, quote(text)),
            Self::Literal(value) => (7, value.to_string()),
            Self::Header(index) => (7, NAMES[*index].into()),
            Self::Minus(operand) => (6, format!("-{}", operand.print(6))),
            Self::Not(operand) => (2, format!("NOT {}", operand.print(2))),
            Self::Binary(left, operator, right) => {
                let (own, of_left) = match *operator {
                    "OR" => (0, 0),
                    "AND" => (1, 1),
                    "+" | "-" => (4, 4),
                    "*" | "/" => (5, 5),
                    _ => (3, 4),
                };
                (own, format!("{} {operator} {}", left.print(of_left), right.print(own + 1)))
            }
            Self::Between(is_negated, operands) => {
                let [value, low, high] = operands.each_ref().map(|operand| operand.print(4));
                (3, format!("{value} {}between {low} and {high}", not(is_negated)))
            }
            Self::In(is_negated, index, choices) => {
                let choices: Vec<_> = choices.iter().copied().map(quote).collect();
                (3, format!("{} {}In ({})", NAMES[*index], not(is_negated), choices.join(",")))
            }
            Self::Like(is_negated, index, pattern) => {
                (3, format!("{} {}LIKE '{pattern}'", NAMES[*index], not(is_negated)))
            }
            Self::IsNull(is_negated, index) => (3, format!("{} IS {}NULL", NAMES[*index], not(is_negated))),
        };
        if precedence < surrounding { format!("({text})") } else { text }
    }

    fn truth(&self, headers: &[Value]) -> Option<bool> {
        compare(&self.value(headers), "=", &Value::Bool(true))
    }

    fn value(&self, headers: &[Value]) -> Value {
        let truth = match self {
            Self::Literal(value) => return value.clone(),
            Self::Header(index) => return headers[*index].clone(),
            Self::Minus(operand) => return calculate(&operand.value(headers), "*", &Value::I64(-1)),
            Self::Binary(left, operator @ ("+" | "-" | "*" | "/"), right) => {
                return calculate(&left.value(headers), operator, &right.value(headers));
            }
            Self::Not(operand) => operand.truth(headers).map(|truth| !truth),
            Self::Binary(left, operator @ ("AND" | "OR"), right) => {
                // With unknown between false and true, AND is the lesser and OR the greater.
                let ranked = [Some(false), None, Some(true)];
                let [left, right] =
                    [left, right].map(|side| side.truth(headers).map_or(1, |truth| usize::from(truth) * 2));
                ranked[if *operator == "AND" { left.min(right) } else { left.max(right) }]
            }
            Self::Binary(left, operator, right) => compare(&left.value(headers), operator, &right.value(headers)),
            Self::Between(is_negated, operands) => {
                let [value, low, high] = &**operands;
                let [first, join, second] = if *is_negated { ["<", "OR", ">"] } else { [">=", "AND", "<="] };
                binary(&binary(value, first, low), join, &binary(value, second, high)).truth(headers)
            }
            Self::In(is_negated, index, choices) => {
                let tests =
                    choices.iter().map(|choice| binary(&Self::Header(*index), "=", &Self::Literal((*choice).into())));
                let any = tests.reduce(|left, right| binary(&left, "OR", &right)).unwrap();
                any.truth(headers).map(|truth| truth != *is_negated)
            }
            Self::Like(is_negated, index, pattern) => (headers[*index] != Value::Null)
                .then(|| headers[*index].as_str().is_some_and(|text| is_like(text, pattern)) != *is_negated),
            Self::IsNull(is_negated, index) => Some((headers[*index] == Value::Null) != *is_negated),
        };
        truth.map_or(Value::Null, Value::Bool)
    }
}

fn numeric(value: &Value) -> Value {
    let Value::Untyped(text) = value else { return value.clone() };
    text.parse().map(Value::I64).or_else(|_| text.parse().map(Value::F64)).unwrap_or_else(|_| value.clone())
}

/// Both as longs, both as doubles, or unchanged.
fn promote(left: &Value, right: &Value) -> (Value, Value) {
    match (numeric(left), numeric(right)) {
        (Value::I64(left), right @ Value::F64(_)) => (Value::F64(left as f64), right),
        (left @ Value::F64(_), Value::I64(right)) => (left, Value::F64(right as f64)),
        pair => pair,
    }
}

fn calculate(left: &Value, operator: &str, right: &Value) -> Value {
    let index = "+-*/".find(operator).unwrap();
    match promote(left, right) {
        (Value::Null, _) | (_, Value::Null) => Value::Null,
        (Value::I64(_), Value::I64(0)) if operator == "/" => Value::Null,
        (Value::I64(left), Value::I64(right)) => {
            Value::I64([i64::wrapping_add, i64::wrapping_sub, i64::wrapping_mul, i64::wrapping_div][index](left, right))
        }
        (Value::F64(left), Value::F64(right)) => {
            Value::F64([left + right, left - right, left * right, left / right][index])
        }
        _ => Value::Bytes(Vec::new()),
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> Option<bool> {
    fn holds<T: PartialOrd>(left: T, operator: &str, right: T) -> bool {
        match operator {
            "=" => left == right,
            "<>" => left != right,
            "<" => left < right,
            "<=" => left <= right,
            ">" => left > right,
            _ => left >= right,
        }
    }

    let is_equality = matches!(operator, "=" | "<>");
    Some(match (left, right) {
        (Value::Null, _) | (_, Value::Null) => return None,
        (Value::String(left) | Value::Untyped(left), Value::String(right) | Value::Untyped(right)) if is_equality => {
            holds(left, operator, right)
        }
        (Value::Bool(left), Value::Bool(right)) => is_equality && holds(left, operator, right),
        (Value::Bool(flag), Value::Untyped(text)) | (Value::Untyped(text), Value::Bool(flag)) => {
            is_equality && text.parse().is_ok_and(|parsed| holds(*flag, operator, parsed))
        }
        _ => match promote(left, right) {
            (Value::I64(left), Value::I64(right)) => holds(left, operator, right),
            (Value::F64(left), Value::F64(right)) => holds(left, operator, right),
            _ => false,
        },
    })
}

/// By backtracking, with `!` as the escape character.
fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text_rest, mut pattern_rest) = (text.chars(), pattern.chars());
    let first = text_rest.next();
    match pattern_rest.next() {
        None => first.is_none(),
        Some('%') => is_like(text, pattern_rest.as_str()) || (first.is_some() && is_like(text_rest.as_str(), pattern)),
        Some('_') => first.is_some() && is_like(text_rest.as_str(), pattern_rest.as_str()),
        Some('!') => first == pattern_rest.next() && is_like(text_rest.as_str(), pattern_rest.as_str()),
        literal => first == literal && is_like(text_rest.as_str(), pattern_rest.as_str()),
    }
}

fn number() -> impl Strategy<Value = Value> {
    prop_oneof![
        6 => (-2..4_i64).prop_map(Value::I64),
        1 => select(&[i64::MIN, i64::MAX]).prop_map(Value::I64),
        2 => select(&[0.0, 1.5, 2.0, -1e300]).prop_map(Value::F64),
    ]
}

fn header_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::Bool),
        3 => number(),
        1 => select(&TEXTS).prop_map(Value::from),
        3 => select(&TEXTS).prop_map(untyped),
    ]
}

fn header() -> impl Strategy<Value = Tree> {
    (0..NAMES.len()).prop_map(Tree::Header)
}

fn joined(side: BoxedStrategy<Tree>, operators: &'static [&'static str]) -> impl Strategy<Value = Tree> {
    (side.clone(), select(operators), side).prop_map(|(left, operator, right)| binary(&left, operator, &right))
}

fn arithmetic() -> BoxedStrategy<Tree> {
    let leaf = prop_oneof![header(), number().prop_map(Tree::Literal)];
    let branch = |inner: BoxedStrategy<Tree>| {
        prop_oneof![
            1 => inner.clone().prop_map(|operand| Tree::Minus(operand.into())),
            3 => joined(inner, &["+", "-", "*", "/"]),
        ]
    };
    leaf.prop_recursive(3, 8, 2, branch).boxed()
}

fn condition() -> impl Strategy<Value = Tree> {
    let subject = || (any::<bool>(), 0..NAMES.len());
    let text = select(&TEXTS).prop_map(|text| Tree::Literal(text.into()));
    let leaf = prop_oneof![
        1 => header(),
        1 => any::<bool>().prop_map(|flag| Tree::Literal(flag.into())),
        4 => joined(arithmetic(), &["=", "<>", "<", "<=", ">", ">="]),
        2 => joined(prop_oneof![header(), text].boxed(), &["=", "<>"]),
        2 => (any::<bool>(), [arithmetic(), arithmetic(), arithmetic()])
            .prop_map(|(not, operands)| Tree::Between(not, operands.into())),
        1 => (subject(), prop::collection::vec(select(&TEXTS), 1..4))
            .prop_map(|((not, index), list)| Tree::In(not, index, list)),
        1 => (subject(), "[%_1e]{0,3}").prop_map(|((not, index), pattern)| Tree::Like(not, index, pattern)),
        1 => subject().prop_map(|(not, index)| Tree::IsNull(not, index)),
    ];
    leaf.prop_recursive(4, 12, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|operand| Tree::Not(operand.into())),
            joined(inner, &["AND", "AND", "OR", "OR", "=", "<>"]),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_selector_means_what_the_model_does(
        tree in condition(),
        values in prop::array::uniform3(header_value()),
    ) {
        let message = with_headers(NAMES.into_iter().zip(values.clone()).filter(|(_, value)| *value != Value::Null));
        let selector = tree.print(0);
        prop_assert_eq!(truth(&selector, &message), tree.truth(&values), "{}", selector);
    }

    #[test]
    fn like_agrees_with_backtracking(
        pattern in "%?([aé%_]|[aé%_]|[aé%_]|![a%_!]){0,7}%?",
        text in "([aé]|[aé]|[aé%_!\n]){0,9}",
    ) {
        let message = with_headers([("a", text.as_str().into())]);
        prop_assert_eq!(selects(&format!("a LIKE '{pattern}' ESCAPE '!'"), &message), is_like(&text, &pattern));
    }
}
