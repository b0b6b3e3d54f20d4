//! Draws the benchmark ratios as an SVG bar chart, on a logarithmic axis that is anchored at 1.

use std::fmt::{self, Write};

use crate::bench::Row;

const WIDTH: f64 = 820.0;
const LINE: f64 = 17.0;
const TOP: f64 = 84.0;
/// The ends of the axis, in pixels.
const AXIS: (f64, f64) = (300.0, 740.0);

const MET: &str = "#2b7bba";
const MISSED: &str = "#d9601a";
const UNTARGETED: &str = "#a3abb3";

pub(crate) fn draw(rows: &[Row]) -> Result<String, fmt::Error> {
    let exponents =
        || rows.iter().flat_map(|row| [Some(row.ratio), row.target]).flatten().map(f64::log2);
    let (low, high) =
        (exponents().fold(-1.0, f64::min).floor(), exponents().fold(1.0, f64::max).ceil());
    let x = |ratio: f64| AXIS.0 + (AXIS.1 - AXIS.0) * (ratio.log2() - low) / (high - low);
    let groups: Vec<_> = rows.chunk_by(|a, b| a.group == b.group).collect();
    let bottom = TOP + LINE * (rows.len() as f64 + groups.len() as f64 / 2.0);
    let height = bottom + 12.0;

    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">"#
    )?;
    rectangle(&mut svg, (0.0, WIDTH), (0.0, height), "white")?;
    let title = "Our time divided by the baseline's (left of 1 is faster)";
    text(&mut svg, (12.0, 22.0), r#"font-size="15" font-weight="bold""#, title)?;
    let legend = [
        (MET, 12.0, "target met"),
        (MISSED, 12.0, "target missed"),
        (UNTARGETED, 12.0, "no target"),
        ("black", 2.0, "target"),
    ];
    for (place, (colour, width, label)) in (0..).zip(legend) {
        let right = 24.0 + 125.0 * f64::from(place);
        rectangle(&mut svg, (right - width, right), (35.0, 47.0), colour)?;
        text(&mut svg, (right + 6.0, 45.0), "", label)?;
    }
    for exponent in low as i32..=high as i32 {
        let (at, power) = (x(2_f64.powi(exponent)), 2_f64.powi(exponent.abs()));
        let label = if exponent < 0 { format!("1/{power}") } else { power.to_string() };
        let colour = if exponent == 0 { "#555" } else { "#e2e2e2" };
        rectangle(&mut svg, (at - 0.5, at + 0.5), (TOP - 6.0, bottom), colour)?;
        text(&mut svg, (at, TOP - 11.0), r#"text-anchor="middle""#, &label)?;
    }

    let mut y = TOP;
    for group in groups {
        text(&mut svg, (12.0, y + 11.0), r#"font-weight="bold""#, &group[0].group)?;
        for row in group {
            let colour = match row.target {
                Some(_) if row.misses() => MISSED,
                Some(_) => MET,
                None => UNTARGETED,
            };
            text(&mut svg, (AXIS.0 - 12.0, y + 11.0), r#"text-anchor="end""#, &row.case)?;
            rectangle(
                &mut svg,
                (x(row.ratio.min(1.0)), x(row.ratio.max(1.0))),
                (y + 1.0, y + 13.0),
                colour,
            )?;
            if let Some(at) = row.target.map(x) {
                rectangle(&mut svg, (at - 1.0, at + 1.0), (y - 1.0, y + 15.0), "black")?;
            }
            text(
                &mut svg,
                (WIDTH - 24.0, y + 11.0),
                r#"text-anchor="end""#,
                &format!("{:.2}", row.ratio),
            )?;
            y += LINE;
        }
        y += LINE / 2.0;
    }
    Ok(svg + "</svg>\n")
}

fn rectangle(svg: &mut String, x: (f64, f64), y: (f64, f64), fill: &str) -> fmt::Result {
    let (left, top, width, height) = (x.0, y.0, x.1 - x.0, y.1 - y.0);
    writeln!(
        svg,
        r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="{height}" fill="{fill}"/>"#
    )
}

fn text(svg: &mut String, (x, y): (f64, f64), style: &str, words: &str) -> fmt::Result {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    writeln!(svg, r#"<text x="{x:.1}" y="{y}" {style}>{words}</text>"#)
}
