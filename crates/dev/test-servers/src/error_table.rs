//! The rows of a backend's `errors.csv`.

use crate::Reply;

/// A refusal, and what the backend must make of it.
#[derive(Debug, Clone, Copy)]
pub struct ErrorRow {
    /// The HTTP status.
    pub status: u16,
    /// The provider's code, if the reply has one.
    pub code: Option<&'static str>,
    /// The name of the error's kind.
    pub kind: &'static str,
    /// The name of its effect, for a write.
    pub effect: &'static str,
    /// The calls that it is tried on, if not all.
    pub only: Option<&'static str>,
}

impl ErrorRow {
    /// Reads a table with a line of headings, and comments that start with `#`.
    pub fn all(csv: &'static str) -> impl Iterator<Item = Self> {
        let lines = csv.lines().filter(|line| !line.starts_with('#'));
        lines.skip(1).map(|line| {
            let cells: Vec<_> = line.split(',').collect();
            let optional = |at: usize| cells.get(at).copied().filter(|cell| !cell.is_empty());
            Self {
                status: cells[0].parse().expect("a status"),
                code: optional(1),
                kind: cells[2],
                effect: cells[3],
                only: optional(4),
            }
        })
    }

    /// The refusal, with an error document if it has a code.
    pub fn reply(self) -> Reply {
        match self.code {
            Some(code) => Reply::xml_error(self.status, code),
            None => Reply::new(self.status),
        }
    }
}
