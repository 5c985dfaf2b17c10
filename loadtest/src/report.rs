//! Prints the report of a command.

/// Prints one line of the report, with `label` in a fixed-width column.
pub fn print_report_line(label: &str, content: impl std::fmt::Display) {
    println!("{label:<9}{content}");
}
