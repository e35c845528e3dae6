//! The headline figures as an SVG bar chart.

use crate::race::Time;

/// Names and colours, in the order of a workload's times.
const SERIES: [(&str, &str); 4] = [
    ("postgres_fdw", "#c9ced6"),
    ("postgres_fdw, tuned", "#8b94a3"),
    ("postgres_fdw_rs", "#d9541e"),
    ("remote alone", "#33678f"),
];

const WIDTH: usize = 760;
const MARGIN: usize = 20;
const BARS_LEFT: usize = 250;
const BARS_TOP: usize = 92;
const LONGEST_BAR: f64 = 420.0;
const BAR_PITCH: usize = 14;
const GROUP_PITCH: usize = SERIES.len() * BAR_PITCH + 14;

/// Each workload has its own linear scale, because their times span orders of magnitude.
pub fn draw(workloads: &[(String, [Time; SERIES.len()])]) -> String {
    let height = BARS_TOP + workloads.len() * GROUP_PITCH;
    let mut elements = vec![
        format!(r#"<rect width="{WIDTH}" height="{height}" rx="6" fill="white"/>"#),
        text(MARGIN, 30, 16, "Time to finish, in milliseconds: shorter is better"),
        text(MARGIN, 48, 12, "Each workload has its own scale."),
    ];
    for (index, (name, colour)) in SERIES.iter().enumerate() {
        let x = MARGIN + index * (WIDTH - 2 * MARGIN) / SERIES.len();
        elements.extend([bar(x, 62, 12.0, colour), text(x + 18, 72, 12, name)]);
    }
    for (group, (title, times)) in workloads.iter().enumerate() {
        let top = BARS_TOP + group * GROUP_PITCH;
        let lines: Vec<_> = title.split(", ").collect();
        for (index, line) in lines.iter().enumerate() {
            elements.push(text(MARGIN, top + 40 - 8 * lines.len() + 16 * index, 13, line));
        }
        let slowest = times.iter().map(|time| time.milliseconds).fold(0.0, f64::max);
        for (index, (time, (_, colour))) in times.iter().zip(SERIES).enumerate() {
            let y = top + index * BAR_PITCH;
            let length = (LONGEST_BAR * time.milliseconds / slowest).max(1.0);
            elements.push(bar(BARS_LEFT, y, length, colour));
            elements.push(text(BARS_LEFT + length as usize + 6, y + 10, 11, &time.to_string()));
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" viewBox=\"0 0 {WIDTH} {height}\" \
         font-family=\"sans-serif\" fill=\"#1f2328\">\n{}\n</svg>\n",
        elements.join("\n")
    )
}

fn bar(x: usize, y: usize, length: f64, colour: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{length:.1}" height="12" fill="{colour}"/>"#)
}

fn text(x: usize, y: usize, size: usize, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x}" y="{y}" font-size="{size}">{words}</text>"#)
}
