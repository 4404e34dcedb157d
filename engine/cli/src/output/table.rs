//! Tables with no borders, one row a line, so that `grep` and `awk` work on them.

use std::fmt::{self, Display};

use comfy_table::CellAlignment;

pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that starts with `>` makes a right-aligned column.
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings: Vec<&str> = headings.into_iter().collect();
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.set_header(headings.iter().map(|heading| super::one_line(heading.trim_start_matches('>'))));
        for (column, heading) in table.column_iter_mut().zip(&headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        self.0.add_row(cells.into_iter().map(|cell| super::one_line(&cell.to_string())));
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}
