//! The compiled form of a selector, and its evaluation in three-valued logic, where `None` is unknown.
//!
//! A chain of operators is one node, however long. Only parentheses deepen the tree and the parser limits those, which
//! is what makes it safe to evaluate and drop by recursion.

use std::collections::HashSet;

use super::field::Field;
use super::like::Pattern;
use super::number::{Arithmetic, Number};
use super::operand::{Comparison, Operand};
use crate::Probe;

/// Large variants are boxed, which keeps the parser's frames small.
pub(super) enum Expression {
    Bool(bool),
    Number(Number),
    Text(String),
    Field(Field),
    Signed {
        is_negated: bool,
        operand: Box<Self>,
    },
    Arithmetic(Box<Self>, Vec<(Arithmetic, Self)>),
    Compare(Comparison, Box<[Self; 2]>),
    /// The value and its two bounds. Rewriting this as two comparisons would evaluate the value twice.
    Between {
        is_negated: bool,
        operands: Box<[Self; 3]>,
    },
    In(Box<(Field, HashSet<String>)>),
    Like(Box<(Field, Pattern)>),
    IsNull(Field),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

impl Expression {
    pub(super) fn truth(&self, probe: &Probe<'_>) -> Option<bool> {
        self.evaluate(probe).truth()
    }

    fn evaluate<'a>(&'a self, probe: &'a Probe<'_>) -> Operand<'a> {
        let truth = match self {
            Self::Number(number) => return Operand::Number(*number),
            Self::Text(text) => return Operand::text(text),
            Self::Field(field) => return field.read(probe),
            Self::Signed { is_negated, operand } => return operand.evaluate(probe).signed(*is_negated),
            Self::Arithmetic(first, rest) => {
                let first = first.evaluate(probe);
                return rest
                    .iter()
                    .fold(first, |left, (operator, right)| left.apply(*operator, &right.evaluate(probe)));
            }
            Self::Bool(flag) => Some(*flag),
            Self::Compare(comparison, sides) => {
                sides[0].evaluate(probe).compare(*comparison, &sides[1].evaluate(probe))
            }
            Self::Between { is_negated, operands } => {
                let [value, low, high] = operands.each_ref().map(|operand| operand.evaluate(probe));
                if *is_negated {
                    any([value.compare(Comparison::Less, &low), value.compare(Comparison::Greater, &high)])
                } else {
                    all([value.compare(Comparison::AtLeast, &low), value.compare(Comparison::AtMost, &high)])
                }
            }
            Self::In(test) => {
                let (field, choices) = &**test;
                field.read(probe).test_text(|text| choices.contains(text))
            }
            Self::Like(test) => {
                let (field, pattern) = &**test;
                field.read(probe).test_text(|text| pattern.matches(text))
            }
            Self::IsNull(field) => Some(field.read(probe).is_null()),
            Self::Not(condition) => condition.truth(probe).map(|truth| !truth),
            Self::And(conditions) => all(conditions.iter().map(|condition| condition.truth(probe))),
            Self::Or(conditions) => any(conditions.iter().map(|condition| condition.truth(probe))),
        };
        truth.map_or(Operand::Null, Operand::Bool)
    }
}

fn all(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    decided_by(false, truths)
}

fn any(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    decided_by(true, truths)
}

/// Stops at the first `decisive` value, which outweighs any unknown.
fn decided_by(decisive: bool, truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth {
            Some(known) if known == decisive => return truth,
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}
