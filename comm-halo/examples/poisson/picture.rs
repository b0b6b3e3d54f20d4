//! Draws a field as a contour map.

use std::error::Error;

/// Blue hollows and red hills, in this many bands on each side of zero.
const BANDS: f64 = 12.0;
const HOLLOW: [f64; 3] = [20.0, 70.0, 150.0];
const HILL: [f64; 3] = [185.0, 35.0, 35.0];

/// A PNG with one pixel a cell.
pub(crate) fn draw(cells: &[f64], [rows, columns]: [usize; 2]) -> Result<Vec<u8>, Box<dyn Error>> {
    let largest = cells.iter().fold(0.0, |largest, u| u.abs().max(largest));
    let colour = |u: &f64| {
        let strength = (u.abs() / largest * BANDS).round() / BANDS;
        let full = if *u < 0.0 { HOLLOW } else { HILL };
        full.map(|channel| (250.0 + strength * (channel - 250.0)) as u8)
    };
    let pixels: Vec<u8> = cells.iter().flat_map(colour).collect();

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, columns.try_into()?, rows.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}
