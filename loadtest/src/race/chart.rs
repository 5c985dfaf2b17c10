//! Renders the rates as an SVG bar chart. It has no background, and its colours are legible on white and black.

use std::fmt;

use indicatif::HumanCount;

use super::results::{BenchmarkResults, Metric, MetricSummary, Series};

/// The title and series of each panel. The first series is Annal's, and each panel has its own scale.
const PANELS: [(&str, &[Series]); 3] = [
    ("Entries a second, until readable", &[Series::Readable, Series::Peer, Series::InsertSelect]),
    ("Entries a second, until searchable", &[Series::Searchable, Series::PeerText]),
    ("Timeline pages a second", &[Series::Pages]),
];
const CHART_WIDTH_PX: usize = 640;
const ROW_HEIGHT_PX: usize = 24;
const BAR_START_X_PX: f64 = 160.0;
const MAX_BAR_WIDTH_PX: f64 = 400.0;
const GREY: &str = "#737c87";
const BLUE: &str = "#2f81f7";

/// `Display` writes the SVG document.
pub struct Chart<'a>(pub &'a BenchmarkResults);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, svg: &mut fmt::Formatter<'_>) -> fmt::Result {
        let panels = PANELS.iter().filter_map(|(title, panel_series)| {
            let bars = panel_series
                .iter()
                .filter_map(|&series| Some((series, self.0.summarize_metric(series, Metric::PerSecond)?)));
            let bars: Vec<_> = bars.collect();
            let pixels_per_unit =
                MAX_BAR_WIDTH_PX / bars.iter().map(|(_, summary)| summary.max).reduce(f64::max)?;
            Some((title, panel_series[0], bars, pixels_per_unit))
        });
        let panels: Vec<_> = panels.collect();
        // Each panel has one row for each bar, a title row and an empty row. The caption adds one row.
        let chart_height =
            (panels.iter().map(|(_, _, bars, _)| bars.len() + 2).sum::<usize>() + 1) * ROW_HEIGHT_PX;
        writeln!(
            svg,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{CHART_WIDTH_PX}" height="{chart_height}" viewBox="0 0 {CHART_WIDTH_PX} {chart_height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="{GREY}">"#
        )?;
        writeln!(svg, "<title>Annal beside a JDBC sink</title>")?;
        let mut text_baseline_y = 16;
        for (title, annal_series, bars, pixels_per_unit) in panels {
            writeln!(svg, r#"<text y="{text_baseline_y}" font-weight="600" font-size="14">{title}</text>"#)?;
            for (series, summary) in bars {
                text_baseline_y += ROW_HEIGHT_PX;
                let (label, colour) =
                    if series == annal_series { ("Annal", BLUE) } else { (series.into(), GREY) };
                write_bar(svg, text_baseline_y, label, colour, summary, pixels_per_unit)?;
            }
            text_baseline_y += 2 * ROW_HEIGHT_PX;
        }
        let chart_caption = "Bars are medians; lines run from the slowest run to the fastest.";
        writeln!(
            svg,
            "<text y=\"{}\" font-size=\"12\">{chart_caption}</text>\n</svg>",
            text_baseline_y - ROW_HEIGHT_PX / 2
        )
    }
}

/// Writes one row: a label, a bar for the median, and a line from the minimum to the maximum.
fn write_bar(
    svg: &mut fmt::Formatter<'_>,
    text_baseline_y: usize,
    label: &str,
    colour: &str,
    summary: MetricSummary,
    pixels_per_unit: f64,
) -> fmt::Result {
    let min_x = BAR_START_X_PX + summary.min * pixels_per_unit;
    let max_x = BAR_START_X_PX + summary.max * pixels_per_unit;
    let top_y = text_baseline_y - 13;
    let middle_y = text_baseline_y - 5;
    let bar_width = summary.median * pixels_per_unit;
    writeln!(
        svg,
        r#"<text x="{}" y="{text_baseline_y}" text-anchor="end">{label}</text>"#,
        BAR_START_X_PX - 8.0
    )?;
    writeln!(
        svg,
        r#"<rect x="{BAR_START_X_PX}" y="{top_y}" width="{bar_width:.1}" height="16" rx="2" fill="{colour}" fill-opacity="0.6"/>"#
    )?;
    writeln!(
        svg,
        r#"<path d="M{min_x:.1} {middle_y}v-4v8v-4H{max_x:.1}v-4v8" fill="none" stroke="{colour}" stroke-width="1.5"/>"#
    )?;
    let rate = HumanCount(summary.median.round() as u64);
    writeln!(svg, r#"<text x="{:.1}" y="{text_baseline_y}">{rate}</text>"#, max_x + 8.0)
}
