//! Draws the streamlines of the flow: the main vortex in blue, and the eddies that oppose it in red.

use std::error::Error;

/// The picture's side, in pixels.
const SIDE: usize = 800;

/// The streamlines between the walls and the centre of the main vortex.
const LINES: f64 = 24.0;

/// A PNG of the flow whose horizontal velocities are the `size` rows of `u`, from the bottom up.
pub(crate) fn draw(u: &[f64], size: usize) -> Result<Vec<u8>, Box<dyn Error>> {
    // The stream function at each corner of a cell is what flows past beneath it.
    let mut stream = vec![0.0; size + 1];
    for (at, u) in u.iter().enumerate() {
        stream.push(stream[at] + u);
    }
    let largest = stream.iter().fold(f64::MIN_POSITIVE, |largest, psi| psi.abs().max(largest));
    let band = |row: usize, column: usize| {
        let [y, x] = [SIDE - 1 - row, column].map(|n| (n as f64 + 0.5) * size as f64 / SIDE as f64);
        let at = |j: usize| &stream[j * (size + 1) + x as usize..];
        let along = |psi: &[f64]| psi[0] + x.fract() * (psi[1] - psi[0]);
        let (low, high) = (along(at(y as usize)), along(at(y as usize + 1)));
        let psi = (low + y.fract() * (high - low)) / largest;
        // The fourth root brings out the eddies in the corners, which are 10,000 times weaker.
        (LINES * psi.abs().sqrt().sqrt()).round().copysign(psi) / LINES
    };
    let pixel = |at: usize| {
        let (row, column) = (at / SIDE, at % SIDE);
        let here = band(row, column);
        let beside = [band(row.saturating_sub(1), column), band(row, column.saturating_sub(1))];
        let full = if here < 0.0 { [60.0, 120.0, 200.0] } else { [200.0, -600.0, -600.0] };
        let colour = full.map(|channel: f64| (250.0 + here.abs() * (channel - 250.0)) as u8);
        if beside == [here; 2] { colour } else { [40; 3] }
    };
    let pixels: Vec<u8> = (0..SIDE * SIDE).flat_map(pixel).collect();

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}
