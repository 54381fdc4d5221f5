//! The README's bar chart.

use laneq_benches::subjects::ALL;

use crate::throughput::Rates;

const WIDTH: f64 = 760.0;
const LABEL_WIDTH: f64 = 170.0;
const BAR_WIDTH: f64 = 470.0;
const ROW: f64 = 22.0;

/// Draws the subjects up to and including the baseline. The bare channels would dwarf them.
pub fn draw(results: &[(&str, Rates)], baseline: usize) -> String {
    let fastest =
        results.iter().flat_map(|(_, rates)| &rates[..=baseline]).fold(0.0, |a, &b| b.max(a));
    let heading =
        |y: f64, text: &str| format!(r#"<text x="12" y="{y}" font-weight="bold">{text}</text>"#);
    let mut y = ROW;
    let mut shapes =
        vec![heading(y, "Million messages a second: send, receive and ack, with deduplication")];
    for (case, rates) in results {
        y += 1.5 * ROW;
        shapes.push(heading(y, case));
        for (i, (contender, rate)) in ALL.iter().zip(&rates[..=baseline]).enumerate() {
            y += ROW;
            let (length, ratio) = (BAR_WIDTH * rate / fastest, rate / rates[baseline]);
            let colour = if i < 2 { "#0b6bcb" } else { "#9aa5b1" };
            let (top, label_end, value_start) =
                (y - 13.0, LABEL_WIDTH - 8.0, LABEL_WIDTH + length + 6.0);
            shapes.extend([
                format!(r#"<text x="{label_end}" y="{y}" text-anchor="end">{}</text>"#, contender.name),
                format!(r#"<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.0}" height="16" fill="{colour}"/>"#),
                format!(r#"<text x="{value_start:.0}" y="{y}">{rate:.2} ({ratio:.1}x)</text>"#),
            ]);
        }
    }
    let height = y + ROW;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
{}
</svg>
"##,
        shapes.join("\n")
    )
}
