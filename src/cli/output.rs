//! Writing to standard output and error. Colour is dropped unless they are a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::model::text::printable;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// The formats of a command that prints a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn error(message: &str) {
    remark(BAD, "error:", message);
}

pub fn warning(message: &str) {
    remark(DOUBTFUL, "warning:", message);
}

pub fn note(message: &str) {
    remark(DOUBTFUL, "note:", message);
}

fn remark(style: Style, label: &str, message: &str) {
    anstream::eprintln!("{} {}", paint(style, label), printable(message));
}

pub fn text(text: &str) -> io::Result<()> {
    anstream::stdout().write_all(text.as_bytes())
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

pub fn yaml<T: Serialize>(documents: impl IntoIterator<Item = T>) -> anyhow::Result<()> {
    for document in documents {
        write!(io::stdout(), "---\n{}", to_yaml(&document)?)?;
    }
    Ok(())
}

/// Long strings are not folded, so that one changed value is one changed line.
pub fn to_yaml(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { folded_wrap_chars: 1 << 24 },
    )?)
}
