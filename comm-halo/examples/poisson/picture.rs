//! Draws a field as a contour map.

use std::error::Error;
use std::iter::repeat_n;

/// Blue hollows and red hills, in this many bands on each side of zero.
const BANDS: f64 = 12.0;
const HOLLOW: [f64; 3] = [20.0, 70.0, 150.0];
const HILL: [f64; 3] = [185.0, 35.0, 35.0];

/// A small grid is enlarged until its longer side nears this many pixels.
const SIDE: usize = 800;

/// A PNG with a square of pixels for each cell.
pub(crate) fn draw(cells: &[f64], [rows, columns]: [usize; 2]) -> Result<Vec<u8>, Box<dyn Error>> {
    let largest = cells.iter().fold(0.0, |largest, u| u.abs().max(largest));
    let colour = |u: &f64| {
        let strength = (u.abs() / largest * BANDS).round() / BANDS;
        let full = if *u < 0.0 { HOLLOW } else { HILL };
        full.map(|channel| (250.0 + strength * (channel - 250.0)) as u8)
    };
    let zoom = (SIDE / rows.max(columns)).max(1);
    let lines = cells.chunks(columns).flat_map(|row| repeat_n(row, zoom));
    let pixels: Vec<u8> =
        lines.flatten().flat_map(|u| repeat_n(colour(u), zoom)).flatten().collect();

    let mut file = Vec::new();
    let (width, height) = ((zoom * columns).try_into()?, (zoom * rows).try_into()?);
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}
