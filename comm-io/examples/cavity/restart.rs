//! Saves all that the next step depends on, and restores it on any number of ranks.

use std::error::Error;
use std::path::Path;

use comm_io::{Checkpoint, Save};

use super::flow::Flow;

pub(crate) fn save(flow: &Flow, folder: &Path) -> comm_io::Result<()> {
    let mut save = Save::begin(flow.cells.communicator(), folder)?;
    save.value("size", &flow.size())?;
    save.value("reynolds", &flow.reynolds)?;
    save.value("steps", &flow.steps)?;
    save.value("change", &flow.change)?;
    save.array("v", flow.halo.field(0), &flow.velocity[0])?;
    save.array("u", flow.halo.field(1), &flow.velocity[1])?;
    save.array("pressure", &flow.pressure.finest.halo, &flow.pressure.finest.solution)?;
    save.commit()
}

pub(crate) fn restore(flow: &mut Flow, folder: &Path) -> Result<(), Box<dyn Error>> {
    let saved = Checkpoint::open(flow.cells.communicator(), folder)?;
    let (size, reynolds): (usize, f64) = (saved.value("size")?, saved.value("reynolds")?);
    if (size, reynolds) != (flow.size(), flow.reynolds) {
        let folder = folder.display();
        return Err(format!("{folder} holds a run with --size {size} --reynolds {reynolds}").into());
    }
    (flow.steps, flow.change) = (saved.value("steps")?, saved.value("change")?);
    saved.array_into("v", flow.halo.field(0), &mut flow.velocity[0])?;
    saved.array_into("u", flow.halo.field(1), &mut flow.velocity[1])?;
    Ok(saved.array_into(
        "pressure",
        &flow.pressure.finest.halo,
        &mut flow.pressure.finest.solution,
    )?)
}
