//! A regular expression on names, as RabbitMQ's policies have them.
//!
//! Matching takes linear time, which rules out look-around. But `^(?!amq\.).*` is how RabbitMQ's users say "all but
//! these", so a negative look-ahead at the very start is split off and matched apart.

use regex::{Regex, RegexBuilder};

const MAX_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const MATCHES_NOTHING: &str = r"[^\s\S]";

pub struct NamePattern {
    usual: Regex,
    /// The look-ahead, and what is left of the pattern for the names that it rules out: any other alternatives.
    exception: Option<(Regex, Regex)>,
}

impl NamePattern {
    /// The error says what is wrong with the text.
    pub fn new(text: &str) -> Result<Self, String> {
        Self::with_flags("", text)
    }

    pub fn ignoring_case(text: &str) -> Result<Self, String> {
        Self::with_flags("(?i)", text)
    }

    fn with_flags(flags: &str, text: &str) -> Result<Self, String> {
        let compile = |text: &str| compile(&[flags, text].concat());
        if text.len() > MAX_BYTES {
            return Err(format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len()));
        }
        let Some((ruled_out, rest)) = split_look_ahead(text) else {
            return Ok(Self { usual: compile(text)?, exception: None });
        };
        let exception = (compile(&format!("^(?:{ruled_out})"))?, compile(&format!("{MATCHES_NOTHING}{rest}"))?);
        Ok(Self { usual: compile(&format!("^{rest}"))?, exception: Some(exception) })
    }

    /// Anywhere in the name, unless the pattern is anchored.
    pub fn matches(&self, name: &str) -> bool {
        match &self.exception {
            Some((ruled_out, others)) if ruled_out.is_match(name) => others.is_match(name),
            _ => self.usual.is_match(name),
        }
    }
}

/// What a pattern rules out, and the rest of it. That ends at the first parenthesis with a whole expression before it.
pub fn split_look_ahead(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix("^(?!")?;
    let is_whole = |end: &usize| !matches!(build(&inner[..*end]), Err(regex::Error::Syntax(_)));
    let end = inner.match_indices(')').map(|(index, _)| index).find(is_whole)?;
    Some((&inner[..end], &inner[end + 1..]))
}

fn build(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build()
}

/// The crate's message draws the pattern over several lines, and ends with the cause.
fn compile(text: &str) -> Result<Regex, String> {
    build(text).map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(pattern: &str) -> Vec<&'static str> {
        let pattern = NamePattern::new(pattern).unwrap();
        ["amq.gen", "amq.keep", "jobs", "old.jobs"].into_iter().filter(|name| pattern.matches(name)).collect()
    }

    #[test]
    fn a_look_ahead_at_the_start_rules_names_out() {
        assert_eq!(matching("jobs"), ["jobs", "old.jobs"]);
        assert_eq!(matching(r"^(?!amq\.).*"), ["jobs", "old.jobs"]);
        assert_eq!(matching(r"^(?!(amq|old)[.)])"), ["jobs"]);
        assert_eq!(matching(r"^(?!amq\.)j|keep"), ["amq.keep", "jobs"]);
    }

    #[test]
    fn a_mistake_is_explained_in_one_line() {
        assert_eq!(NamePattern::new("(").err().unwrap(), "unclosed group");
        assert!(NamePattern::new("a(?!b)").err().unwrap().contains("look-around"));
    }
}
