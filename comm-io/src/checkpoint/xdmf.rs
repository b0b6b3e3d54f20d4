//! The XDMF file that points ParaView at the data within a save's `.npy` files. No MPI.

use std::collections::BTreeMap;

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use crate::npy::Header;

pub(super) const XDMF: &str = "checkpoint.xdmf";

const MARK: &str = "<!-- Made by comm-io. The next save into this folder replaces it. -->";

/// Whether a save made the file that has this text.
pub(super) fn is_ours(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(MARK)
}

/// Whether it points into this subfolder.
pub(super) fn shows(text: &[u8], folder: &str) -> bool {
    String::from_utf8_lossy(text).contains(&format!(">{folder}/"))
}

/// The arrays of a save, and the grids that were asked for.
#[derive(Debug, Default)]
pub(super) struct View {
    arrays: BTreeMap<String, Source>,
    grids: Vec<String>,
}

/// An array in its file.
#[derive(Debug)]
pub(super) struct Source {
    /// From the checkpoint's folder. It needs no quoting.
    pub(super) path: String,
    pub(super) header: Header,
    /// How many of the header's axes are the array's own, and not its element's.
    pub(super) axes: usize,
}

impl View {
    pub(super) fn offer(&mut self, name: &str, source: Source) {
        self.arrays.insert(name.to_owned(), source);
    }

    pub(super) fn add_grid(
        &mut self,
        names: &[&str],
        origin: &[f64],
        spacing: &[f64],
    ) -> Result<()> {
        let number = self.grids.len();
        let grid = self.grid(number, names, origin, spacing);
        let refused = |cause| error(ErrorKind::InvalidArgument, format!("no XDMF grid: {cause}"));
        self.grids.push(grid.map_err(refused)?);
        Ok(())
    }

    pub(super) fn text(&self) -> Option<String> {
        let (opening, grids) = (r#"<?xml version="1.0" encoding="UTF-8"?>"#, self.grids.concat());
        let text = format!(
            "{opening}\n{MARK}\n<Xdmf Version=\"2.0\">\n<Domain>\n{grids}</Domain>\n</Xdmf>\n"
        );
        (!grids.is_empty()).then_some(text)
    }

    fn grid(
        &self,
        number: usize,
        names: &[&str],
        origin: &[f64],
        spacing: &[f64],
    ) -> Result<String, String> {
        let axes = origin.len();
        if !(2..=3).contains(&axes) {
            return Err(format!("it has 2 or 3 dimensions, not {axes}"));
        }
        if !origin.iter().all(|it| it.is_finite())
            || !spacing.iter().all(|&it| it.is_finite() && it > 0.0)
        {
            return Err(format!(
                "the origin {origin:?} must be finite, and the spacing {spacing:?} positive too"
            ));
        }
        let (mut shape, mut attributes) = (None, String::new());
        for name in names {
            let source =
                self.arrays.get(*name).ok_or(format!("the save has no array {name:?} yet"))?;
            let ours = &source.header.shape()[..source.axes];
            if ours.len() != axes || ours.contains(&0) {
                return Err(format!(
                    "{name:?} has the shape {ours:?}, but needs cells along {axes} axes"
                ));
            }
            let first = *shape.get_or_insert(ours);
            if ours != first {
                return Err(format!(
                    "{name:?} has the shape {ours:?}, but {:?} has {first:?}",
                    names[0]
                ));
            }
            attributes += &source.attribute(name)?;
        }
        let points = in_space(shape.ok_or("no array is named")?, 1);
        let [origin, spacing] = [in_space(origin, 0.0), in_space(spacing, 1.0)];
        let triple = r#"<DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">"#;
        Ok(format!(
            r#"  <Grid Name="grid {number}" GridType="Uniform">
    <Topology TopologyType="3DCoRectMesh" Dimensions="{points}"/>
    <Geometry GeometryType="ORIGIN_DXDYDZ">
      {triple}{origin}</DataItem>
      {triple}{spacing}</DataItem>
    </Geometry>
{attributes}  </Grid>
"#
        ))
    }
}

impl Source {
    fn attribute(&self, name: &str) -> Result<String, String> {
        let Self { path, header, axes } = self;
        let (shape, inner) = header.shape().split_at(*axes);
        // VTK 9 goes by the name alone for 16 bits, and would take an unsigned 64 bits for 32.
        let number = match header.dtype() {
            "float32" | "float64" => "Float",
            "int32" | "int64" | "uint64" => "Int",
            "uint32" => "UInt",
            "int16" => "Short",
            "uint16" => "UShort",
            "int8" => "Char",
            "uint8" | "bool" => "UChar",
            other => return Err(format!("{name:?} holds {other}, which XDMF does not have")),
        };
        // It misreads the type for other counts, `Matrix`.
        let (kind, components) = match inner.iter().product::<usize>() {
            1 => ("Scalar", String::new()),
            count @ (2 | 3) => ("Vector", format!(" {count}")),
            9 => ("Tensor", " 9".to_owned()),
            count => return Err(format!("{name:?} has {count} numbers a cell, not 1, 2, 3 or 9")),
        };
        let name = name
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;");
        let endian = if cfg!(target_endian = "big") { "Big" } else { "Little" };
        let (size, seek, points) = (header.item.size(), header.data_offset(), in_space(shape, 1));
        Ok(format!(
            r#"    <Attribute Name="{name}" AttributeType="{kind}" Center="Node">
      <DataItem Format="Binary" NumberType="{number}" Precision="{size}" Endian="{endian}" Seek="{seek}"
        Dimensions="{points}{components}">{path}</DataItem>
    </Attribute>
"#
        ))
    }
}

/// Numbers for z, y and x. A plane is a volume one cell thick, since VTK would turn it to face along x.
fn in_space<T: Copy + std::fmt::Debug>(numbers: &[T], missing: T) -> String {
    let [z, y, x] =
        std::array::from_fn(|n| (n + numbers.len()).checked_sub(3).map_or(missing, |n| numbers[n]));
    format!("{z:?} {y:?} {x:?}")
}
