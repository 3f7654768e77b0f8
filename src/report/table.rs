//! Tables, and their layout as text.

use super::text::{DIM, printable, verdict_style, wrap};

#[derive(Debug, Default)]
pub struct Table {
    /// The headings. A table without headings is a list of names and values.
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A heading, and a function that gives an item's cell. A missing cell is shown as a dash.
pub type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

impl Table {
    /// Makes a table with one row for each item.
    pub fn new<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let row = |item| {
            let cells = columns.iter().map(|(_, cell)| cell(item));
            cells.map(|cell| cell.unwrap_or("-".into())).collect()
        };
        Self {
            head: columns.iter().map(|(name, _)| name.to_string()).collect(),
            rows: items.iter().map(row).collect(),
        }
    }

    /// Makes a table that leaves out each column in which no item has a cell.
    pub fn without_empty_columns<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let mut columns = columns.to_vec();
        columns.retain(|(_, cell)| items.iter().any(|item| cell(item).is_some()));
        Self::new(items, &columns)
    }

    /// The length of the longest cell in a column, including the heading.
    fn width(&self, column: usize) -> usize {
        let rows = self.rows.iter().chain([&self.head]);
        let lengths = rows.filter_map(|row| Some(row.get(column)?.chars().count()));
        lengths.max().unwrap_or(0)
    }

    /// Lays the table out for a report. Figures under headings are aligned to the right, and the
    /// values of a table without headings are wrapped.
    pub(super) fn report_lines(&self) -> Vec<String> {
        let Some(first) = self.rows.first() else {
            return Vec::new();
        };
        let widths: Vec<_> = (0..first.len()).map(|column| self.width(column)).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate();
            let cells = cells.map(|(column, (cell, &width))| match column {
                0 => format!("{:width$}", printable(cell)),
                _ if self.head.is_empty() => wrap(cell, widths[0] + 2),
                _ => format!("{:>width$}", printable(cell)),
            });
            Vec::from_iter(cells).join("  ")
        };
        let head = (!self.head.is_empty()).then(|| format!("{DIM}{}{DIM:#}", line(&self.head)));
        head.into_iter().chain(self.rows.iter().map(line)).collect()
    }

    /// Lays the table out as kubectl does, with one line for each row however long the row is.
    /// A cell that holds a verdict gets the verdict's colour.
    pub fn listing(&self) -> String {
        let widths = Vec::from_iter((0..self.head.len()).map(|column| self.width(column)));
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).map(|(cell, &width)| {
                let verdict = serde_json::from_value(cell.as_str().into());
                let style = verdict.map(verdict_style).unwrap_or_default();
                format!("{style}{:width$}{style:#}", printable(cell))
            });
            Vec::from_iter(cells).join("  ").trim_end().to_owned() + "\n"
        };
        let rows = [&self.head].into_iter().chain(&self.rows);
        rows.map(line).collect()
    }
}
