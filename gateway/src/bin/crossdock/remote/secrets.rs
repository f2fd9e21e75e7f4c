//! Passwords and tokens. None is ever an argument, which any user of the machine could read.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::{env, fs};

use super::failure::{Exit, Failure, Result};
use super::text::escape;

/// The first line of the file, or else the variable.
pub(super) fn given(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    if let Some(path) = file {
        let text =
            fs::read_to_string(path).map_err(|error| Failure::system(format!("read {}", path.display()), &error));
        return Ok(Some(first_line(&text?)));
    }
    match env::var(variable) {
        Err(env::VarError::NotUnicode(_)) => Err(Exit::Usage.because(format!("{variable} is not UTF-8"))),
        value => Ok(value.ok().filter(|value| !value.is_empty())),
    }
}

/// Without an echo. `None` if there is no terminal to ask on.
pub(super) fn ask(question: &str) -> Result<Option<String>> {
    let terminal = console::Term::stderr();
    if !terminal.is_term() {
        return Ok(None);
    }
    let answer = terminal.write_str(&format!("{}: ", escape(question))).and_then(|()| terminal.read_secure_line());
    answer.map(Some).map_err(|error| Failure::system("ask for a password", &error))
}

/// Typed twice at a terminal, or else the first line of standard input.
pub(super) fn new_password() -> Result<String> {
    let password = if io::stdin().is_terminal() {
        let (first, second) = (ask("New password")?, ask("Once more")?);
        if first != second {
            return Err(Exit::Usage.because("the two passwords differ"));
        }
        first.unwrap_or_default()
    } else {
        let mut line = String::new();
        io::stdin().read_line(&mut line).map_err(|error| Failure::system("read standard input", &error))?;
        first_line(&line)
    };
    if password.is_empty() {
        return Err(Exit::Usage.because("the new password is empty; type it, or give it on standard input"));
    }
    Ok(password)
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().into()
}
