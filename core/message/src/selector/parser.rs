//! Parses a selector by recursive descent, and refuses what no message could make well typed.
//!
//! Chains and runs of prefixes are read in loops. Only parentheses recurse, so [`MAX_DEPTH`] bounds the stack.
//!
//! ```text
//! disjunction = conjunction {OR conjunction}
//! conjunction = negation {AND negation}
//! negation    = {NOT} predicate
//! predicate   = sum [comparison sum | [NOT] BETWEEN sum AND sum]
//!             | identifier ([NOT] IN "(" string {"," string} ")" | [NOT] LIKE string [ESCAPE string] | IS [NOT] NULL)
//! sum         = product {("+" | "-") product}
//! product     = signed {("*" | "/") signed}
//! signed      = {"+" | "-"} (literal | identifier | "(" disjunction ")")
//! ```

use std::collections::HashSet;

use super::error::{Cause, Excerpt, Fault};
use super::expression::Expression;
use super::field::Field;
use super::lexer::{Kind, Token};
use super::like::Pattern;
use super::number::Arithmetic;
use super::numeral;
use super::operand::Comparison;

pub(super) const MAX_DEPTH: usize = 100;

/// Each pattern that searches may read a whole header, so their number bounds the work on one message.
pub(super) const MAX_SEARCHES: usize = 256;

pub(super) fn parse(selector: &str) -> Result<Expression, Fault> {
    let mut parser = Parser { selector, next: Token::read(selector, 0)?, depth: 0, searches: 0 };
    if parser.next.kind == Kind::End {
        return Ok(Expression::Bool(true));
    }
    let whole = parser.disjunction()?;
    parser.expect(Kind::End, "an operator or the end")?;
    whole.into_type(Type::Condition)
}

struct Parser<'a> {
    selector: &'a str,
    next: Token<'a>,
    depth: usize,
    searches: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Result<Term, Fault>;

impl<'a> Parser<'a> {
    fn disjunction(&mut self) -> Result<Term, Fault> {
        self.logical_chain(Kind::Or, Self::conjunction, Expression::Or)
    }

    fn conjunction(&mut self) -> Result<Term, Fault> {
        self.logical_chain(Kind::And, Self::negation, Expression::And)
    }

    fn logical_chain(
        &mut self,
        word: Kind,
        rule: Rule<'a>,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Result<Term, Fault> {
        let first = rule(self)?;
        if self.next.kind != word {
            return Ok(first);
        }
        let offset = first.offset;
        let mut conditions = vec![first.into_type(Type::Condition)?];
        while self.accept(word)? {
            conditions.push(rule(self)?.into_type(Type::Condition)?);
        }
        Ok(Term { offset, expression: join(conditions) })
    }

    fn negation(&mut self) -> Result<Term, Fault> {
        let offset = self.next.offset;
        if !self.accept(Kind::Not)? {
            return self.predicate();
        }
        let mut is_even = false;
        while self.accept(Kind::Not)? {
            is_even = !is_even;
        }
        // An even run keeps two, because `NOT NOT x` is a condition whatever `x` holds.
        let negated = Expression::Not(Box::new(self.predicate()?.into_type(Type::Condition)?));
        Ok(Term { offset, expression: negate_if(is_even, negated) })
    }

    fn predicate(&mut self) -> Result<Term, Fault> {
        let left = self.sum()?;
        let offset = left.offset;
        let is_negated = self.accept(Kind::Not)?;
        let expression = match self.next.kind {
            Kind::Between => self.between(left, is_negated)?,
            Kind::In => negate_if(is_negated, self.membership(left.into_field()?)?),
            Kind::Like => negate_if(is_negated, self.like(left.into_field()?)?),
            _ if is_negated => return Err(self.unexpected("BETWEEN, IN or LIKE")),
            Kind::Is => self.null_test(left.into_field()?)?,
            Kind::Comparison(comparison) => self.comparison(left, comparison)?,
            _ => left.expression,
        };
        Ok(Term { offset, expression })
    }

    fn comparison(&mut self, left: Term, comparison: Comparison) -> Result<Expression, Fault> {
        let checked =
            |side: Term| if comparison.is_ordering() { side.into_type(Type::Number) } else { Ok(side.expression) };
        self.advance()?;
        Ok(Expression::Compare(comparison, Box::new([checked(left)?, checked(self.sum()?)?])))
    }

    fn between(&mut self, value: Term, is_negated: bool) -> Result<Expression, Fault> {
        let value = value.into_type(Type::Number)?;
        self.advance()?;
        let low = self.sum()?.into_type(Type::Number)?;
        self.expect(Kind::And, "AND")?;
        let high = self.sum()?.into_type(Type::Number)?;
        Ok(Expression::Between { is_negated, operands: Box::new([value, low, high]) })
    }

    fn membership(&mut self, field: Field) -> Result<Expression, Fault> {
        self.advance()?;
        self.expect(Kind::Open, "`(`")?;
        let mut choices = HashSet::from([self.string()?]);
        while self.accept(Kind::Comma)? {
            choices.insert(self.string()?);
        }
        self.expect(Kind::Close, "`,` or `)`")?;
        Ok(Expression::In(Box::new((field, choices))))
    }

    fn like(&mut self, field: Field) -> Result<Expression, Fault> {
        self.advance()?;
        let offset = self.next.offset;
        let text = self.string()?;
        let escape = if self.accept(Kind::Escape)? { Some(self.character()?) } else { None };
        let pattern = Pattern::compile(&text, escape).map_err(|cause| Fault::new(offset, cause))?;
        self.searches += usize::from(pattern.searches());
        if self.searches > MAX_SEARCHES {
            return Err(Fault::new(offset, Cause::TooManySearches));
        }
        Ok(Expression::Like(Box::new((field, pattern))))
    }

    fn null_test(&mut self, field: Field) -> Result<Expression, Fault> {
        self.advance()?;
        let is_negated = self.accept(Kind::Not)?;
        self.expect(Kind::Null, "NULL")?;
        Ok(negate_if(is_negated, Expression::IsNull(field)))
    }

    fn sum(&mut self) -> Result<Term, Fault> {
        self.arithmetic_chain([Arithmetic::Add, Arithmetic::Subtract], Self::product)
    }

    fn product(&mut self) -> Result<Term, Fault> {
        self.arithmetic_chain([Arithmetic::Multiply, Arithmetic::Divide], Self::signed)
    }

    fn arithmetic_chain(&mut self, operators: [Arithmetic; 2], rule: Rule<'a>) -> Result<Term, Fault> {
        let first = rule(self)?;
        if self.next_among(operators).is_none() {
            return Ok(first);
        }
        let offset = first.offset;
        let first = Box::new(first.into_type(Type::Number)?);
        let mut rest = Vec::new();
        while let Some(operator) = self.next_among(operators) {
            self.advance()?;
            rest.push((operator, rule(self)?.into_type(Type::Number)?));
        }
        Ok(Term { offset, expression: Expression::Arithmetic(first, rest) })
    }

    fn signed(&mut self) -> Result<Term, Fault> {
        let offset = self.next.offset;
        let mut last_sign = None;
        let mut is_negated = false;
        while let Some(sign) = self.next_among([Arithmetic::Add, Arithmetic::Subtract]) {
            self.advance()?;
            is_negated ^= sign == Arithmetic::Subtract;
            last_sign = Some(sign);
        }
        let operand = match self.next.kind {
            Kind::Open => self.parenthesised()?,
            _ => self.atom(last_sign == Some(Arithmetic::Subtract))?,
        };
        if last_sign.is_none() {
            return Ok(operand);
        }
        let operand = Box::new(operand.into_type(Type::Number)?);
        Ok(Term { offset, expression: Expression::Signed { is_negated, operand } })
    }

    fn parenthesised(&mut self) -> Result<Term, Fault> {
        let offset = self.next.offset;
        if self.depth == MAX_DEPTH {
            return Err(Fault::new(offset, Cause::TooDeep));
        }
        self.advance()?;
        self.depth += 1;
        let expression = self.disjunction()?.expression;
        self.depth -= 1;
        self.expect(Kind::Close, "an operator or `)`")?;
        Ok(Term { offset, expression })
    }

    fn atom(&mut self, follows_minus: bool) -> Result<Term, Fault> {
        let Token { kind, offset, text } = self.next;
        let expression = match kind {
            Kind::Identifier => Expression::Field(Field::named(&self.next.unquoted())),
            Kind::String => Expression::Text(self.next.unquoted()),
            Kind::Numeral => match numeral::value(text, follows_minus) {
                Some(number) => Expression::Number(number),
                None => return Err(Fault::new(offset, Cause::BadNumber(Excerpt::of(text)))),
            },
            Kind::True | Kind::False => Expression::Bool(kind == Kind::True),
            Kind::Null => return Err(Fault::new(offset, Cause::NullAsValue)),
            _ => return Err(self.unexpected("a value")),
        };
        self.advance()?;
        Ok(Term { offset, expression })
    }

    fn string(&mut self) -> Result<String, Fault> {
        self.expect(Kind::String, "a string in single quotes").map(Token::unquoted)
    }

    fn character(&mut self) -> Result<char, Fault> {
        let fault = self.unexpected("one character");
        self.string()?.parse().map_err(|_| fault)
    }

    fn next_among(&self, operators: [Arithmetic; 2]) -> Option<Arithmetic> {
        operators.into_iter().find(|operator| self.next.kind == Kind::Arithmetic(*operator))
    }

    fn advance(&mut self) -> Result<Token<'a>, Fault> {
        let following = Token::read(self.selector, self.next.offset + self.next.text.len())?;
        Ok(std::mem::replace(&mut self.next, following))
    }

    fn accept(&mut self, kind: Kind) -> Result<bool, Fault> {
        if self.next.kind == kind { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, kind: Kind, expected: &'static str) -> Result<Token<'a>, Fault> {
        if self.next.kind == kind { self.advance() } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> Fault {
        Fault::new(self.next.offset, Cause::Unexpected { expected, found: Excerpt::of(self.next.text) })
    }
}

fn negate_if(is_negated: bool, condition: Expression) -> Expression {
    if is_negated { Expression::Not(Box::new(condition)) } else { condition }
}

/// An expression and where it starts.
struct Term {
    offset: usize,
    expression: Expression,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Condition,
    Number,
    String,
    /// Has whatever type each message gives it, so it may stand for any other.
    Identifier,
}

impl Term {
    fn into_type(self, expected: Type) -> Result<Expression, Fault> {
        match Type::of(&self.expression) {
            found if found == expected || found == Type::Identifier => Ok(self.expression),
            _ => Err(self.wrong_type(expected)),
        }
    }

    fn into_field(self) -> Result<Field, Fault> {
        match self.expression {
            Expression::Field(field) => Ok(field),
            _ => Err(self.wrong_type(Type::Identifier)),
        }
    }

    fn wrong_type(&self, expected: Type) -> Fault {
        Fault::new(
            self.offset,
            Cause::WrongType { expected: expected.name(), found: Type::of(&self.expression).name() },
        )
    }
}

impl Type {
    fn of(expression: &Expression) -> Self {
        match expression {
            Expression::Field(_) => Self::Identifier,
            Expression::Text(_) => Self::String,
            Expression::Number(_) | Expression::Signed { .. } | Expression::Arithmetic(..) => Self::Number,
            _ => Self::Condition,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Condition => "a condition",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Identifier => "an identifier",
        }
    }
}
