//! All that a command prints or asks. Characters that a terminal would act on are escaped.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::exit::Exit;

#[derive(Args)]
pub(crate) struct Output {
    /// Print JSON, one value to a line
    #[arg(long, display_order = 900, help_heading = None)]
    pub(crate) json: bool,
}

impl Output {
    /// Prints `value` for a script, or else what `text` makes of it.
    pub(crate) fn show<T: Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if !self.json {
            return print(&text(value));
        }
        // Only a string can hold such a character, so this is still the same JSON.
        print(&replace_unsafe(&serde_json::to_string(value)?, |c| format!("\\u{:04x}", c as u32)))
    }
}

/// Control characters, and those that change the direction of the text or break its line.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_unsafe(text: &str, escape: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            safe.push_str(&escape(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Escapes a user's text so that it is safe to print and stays on one line.
pub(crate) fn escape(text: &str) -> String {
    replace_unsafe(text, |character| character.escape_default().to_string())
}

fn write_lines(mut to: impl Write, text: &str) -> io::Result<()> {
    to.write_all(String::from_iter(text.lines().map(|line| escape(line) + "\n")).as_bytes())
}

/// Prints to standard output. Line breaks stay, so [`escape`] a user's text that could have one.
pub(crate) fn print(text: &str) -> Result<()> {
    Ok(write_lines(io::stdout().lock(), text)?)
}

/// Prints to standard error, in the same way as [`print`].
pub(crate) fn note(text: &str) {
    // A closed standard error is no reason to fail.
    _ = write_lines(io::stderr().lock(), text);
}

#[derive(Args)]
pub(crate) struct Confirmation {
    /// Do not ask for confirmation
    #[arg(long, short, display_order = 899, help_heading = None)]
    yes: bool,
}

impl Confirmation {
    /// Asks for confirmation, unless `--yes` was given. `question` is lazy, because building it can
    /// mean counting messages.
    pub(crate) async fn ask(
        &self,
        place: &str,
        question: impl AsyncFnOnce() -> Result<String>,
    ) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let question = escape(&format!("For the queues {place}: {}", question().await?));
        if !io::stdin().is_terminal() {
            let message = format!("{question} There is no terminal to ask on, so add --yes.");
            return Err(Exit::NotConfirmed.because(message));
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().lock().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Exit::NotConfirmed.because("not confirmed, so nothing was changed")),
        }
    }
}

pub(crate) fn log_to_stderr(level: tracing::level_filters::LevelFilter) {
    let log = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr);
    // The subscriber would report a closed stderr on stderr, and so panic in whichever thread was
    // logging.
    log.with_ansi(false).log_internal_errors(false).init();
}
