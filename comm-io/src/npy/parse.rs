//! Reads the header of a file that may hold anything. `npyz` parses it, once that is safe. No MPI.

use comm_core::internal::error;
use comm_core::{Error, ErrorKind, Result};
use npyz::{NpyHeader, Order};

use super::header::{Header, LONGEST, MAGIC};
use crate::dtype::Dtype;

/// The parser's time doubles with each level of brackets. This allows structs five deep.
const DEEPEST: usize = 12;

/// The header of a file of `len` bytes, of which `head` are the first [`LONGEST`].
pub(super) fn parse(head: &[u8], len: u64) -> Result<Header> {
    let (start, end) = bounds(head)?;
    let mut screened = head[..end].to_vec();
    screen(&mut screened[start..])?;
    let parsed = NpyHeader::from_reader(&screened[..]).map_err(|cause| {
        invalid(format!("its header is damaged, or has a type unknown here: {cause}"))
    })?;
    if parsed.uses_pickled_array() {
        return Err(invalid("it holds pickled Python objects, not numbers".to_owned()));
    }
    let shape: Vec<_> = parsed.shape().iter().map(|&extent| extent as usize).collect();
    let fortran = parsed.order() == Order::Fortran && shape.iter().filter(|&&n| n > 1).count() > 1;
    let header = Header::new(shape, Dtype(parsed.dtype()), fortran, head[..end].to_vec())?;
    let (needed, shape, item) = (header.file_len(), header.shape(), header.dtype());
    if needed != len {
        let fault = if needed > len { "short" } else { "long" };
        let sizes = format!("{item} of shape {shape:?} needs {needed} bytes, but it has {len}");
        return Err(invalid(format!("the file is too {fault}: {sizes}")));
    }
    Ok(header)
}

/// Where the header's text lies.
fn bounds(head: &[u8]) -> Result<(usize, usize)> {
    let short =
        || invalid(format!("the file is too short: {} bytes cannot hold its header", head.len()));
    if head.starts_with(b"PK\x03\x04") {
        return Err(invalid("it is a zip or .npz archive; unpack it to get .npy files".to_owned()));
    }
    if !head.iter().zip(MAGIC).all(|(a, b)| a == b) {
        return Err(invalid("it is no .npy file: it does not start with \\x93NUMPY".to_owned()));
    }
    let (start, length) = match *head.get(MAGIC.len()..12).ok_or_else(short)? {
        [1, 0, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [2 | 3, 0, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
        ref other => {
            let version = format!("{}.{}", other[0], other[1]);
            return Err(invalid(format!(
                "it has .npy version {version}; only 1.0 to 3.0 are known"
            )));
        }
    };
    match start + length as usize {
        end if end > LONGEST => {
            Err(invalid(format!("its header claims {end} bytes, and the limit is {LONGEST}")))
        }
        end if end > head.len() => Err(short()),
        end => Ok((start, end)),
    }
}

/// Refuses what would make `npyz` 0.9 overflow or run for ever, and drops the `L` that NumPy put after
/// a length under Python 2.
fn screen(text: &mut [u8]) -> Result<()> {
    for at in 2..text.len() {
        if matches!(text[at - 2..=at], [b'0'..=b'9', b'L', b',' | b')']) {
            text[at - 1] = b' ';
        }
    }
    let text = String::from_utf8_lossy(text);
    let depths = text.chars().scan(0_usize, |depth, letter| {
        *depth += usize::from("([{".contains(letter));
        *depth = depth.saturating_sub(usize::from(")]}".contains(letter)));
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err(invalid(format!("its header has brackets more than {DEEPEST} deep")));
    }
    for list in text.split(['(', ')', '[', ']']) {
        let mut extents = list.split(',').filter_map(|word| word.trim().parse::<u64>().ok());
        if extents.try_fold(1, |cells: u64, extent| cells.checked_mul(extent.max(1))).is_none() {
            let message = format!("an array with the shape [{list}] is too large for any file");
            return Err(error(ErrorKind::Limit, message));
        }
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    error(ErrorKind::InvalidData, message)
}
