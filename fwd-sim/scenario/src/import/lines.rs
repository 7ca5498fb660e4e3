//! Text files of words in lines, as the ns-3 and htsim formats are.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use glbd_tomlfile::{Error, read_text};

const LIMIT_MIB: u64 = 512;

pub(super) struct TextFile {
    name: String,
    text: String,
}

/// A line that holds at least one word.
pub(super) struct Line<'a> {
    file: &'a TextFile,
    pub(super) words: Vec<&'a str>,
}

impl TextFile {
    pub(super) fn read(path: &Path) -> Result<TextFile, Error> {
        Ok(TextFile {
            name: path.display().to_string(),
            text: read_text(path, LIMIT_MIB)?,
        })
    }

    /// Leaves out empty lines and `#` comments. Commas and semicolons part words as spaces do.
    pub(super) fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.text.split(['\n', '\r']).filter_map(|line| {
            let content = line.split_once('#').map_or(line, |(content, _)| content);
            let words = content.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            (!words.is_empty()).then_some(Line { file: self, words })
        })
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        Error::in_file(&self.name, cause)
    }
}

impl Line<'_> {
    /// An error at one word, or at the last if the line is shorter.
    pub(super) fn error(&self, word: usize, cause: impl Display) -> Error {
        let word = self.words[word.min(self.words.len() - 1)];
        let start = word.as_ptr().addr() - self.file.text.as_ptr().addr();
        Error::at(
            &self.file.name,
            &self.file.text,
            start..start + word.len(),
            cause,
        )
    }

    /// Parses one word. `what` says what it should be: `a node's number`.
    pub(super) fn parse<T: FromStr>(&self, word: usize, what: &str) -> Result<T, Error> {
        match self.words.get(word) {
            Some(text) => text
                .parse()
                .map_err(|_| self.error(word, format!("expected {what}, found `{text}`"))),
            None => Err(self.error(word, format!("the line ends where {what} should follow"))),
        }
    }

    /// Whether it holds no number, as a title or a row of column names does not.
    pub(super) fn is_heading(&self) -> bool {
        self.words[0].starts_with(char::is_alphabetic)
    }
}
