//! A file system that is really full.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind::StorageFull, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use comm_core::testing::on_ranks;
use comm_io::{ErrorKind::Io, npy};
use comm_topology::{Array, Decomposition, Wrap::Bounded};

use crate::state::{has_no_debris, restore, save, save_with_shape};
use crate::support::{Scratch, alone, listing, refused, shared};

/// A `tmpfs` of 2 MiB. It is mounted in the namespaces of a child, which takes no privileges, and is
/// reached through that process's root.
struct SmallDisk(Child);

impl SmallDisk {
    fn mount(at: &Path) -> (Self, PathBuf) {
        let script = r#"mount -t tmpfs -o size=2m none "$1" && echo mounted && exec cat"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]).arg(at);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answer = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let root = PathBuf::from(format!("/proc/{}/root", child.id()));
        let disk = Self(child);
        assert!(answer.is_some(), "this test needs a system that allows user namespaces");
        (disk, root.join(at.strip_prefix("/").unwrap()))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // This closes the child's input, which ends it.
        self.0.wait().unwrap();
    }
}

/// Takes all the room but so many pages.
fn fill(path: &Path, spare: u64) {
    let mut file = File::create(path).unwrap();
    assert_eq!(file.write_all(&vec![1; 3 << 20]).unwrap_err().kind(), StorageFull);
    file.set_len(file.metadata().unwrap().len() - 4096 * spare).unwrap();
}

#[test]
fn a_full_disk_is_an_error_and_the_older_files_stay_whole() {
    on_ranks([1, 3], |world| {
        let folder = Scratch::new(world);
        let (_disk, root) = (world.rank() == 0).then(|| SmallDisk::mount(&folder)).unzip();
        let root = shared(world, root.as_deref());
        let (run, file, filler) = (root.join("run"), root.join("u.npy"), root.join("filler"));
        let tiles = |len| Decomposition::balanced(world, [len], [Bounded]);
        let (small, large) = (tiles(9)?, tiles(3 << 20)?);
        save(world, &run, 1)?;
        npy::write(&file, &small, &Array::new(&small, 5_u8)?)?;
        let (before, bytes) = (listing(&root), fs::read(&file)?);

        let written = npy::write(&file, &large, &Array::new(&large, 6_u8)?);
        refused(world, written, Io, &["u.npy", "No space left"]);
        let saved = save_with_shape(world, &run, 2, [600, 600]);
        refused(world, saved, Io, &["u.npy", "No space left"]);
        alone(world, || assert!(listing(&root) == before && fs::read(&file).unwrap() == bytes));

        // The journal, two arrays, the manifest and the XDMF file take a page each.
        for spare in 0..5 {
            alone(world, || fill(&filler, spare));
            refused(world, save(world, &run, 2), Io, &["run", "No space left"]);
            assert_eq!(restore(world, &run)?, 1);
            has_no_debris(world, &run, 0);
        }
        alone(world, || fill(&filler, 5));
        save(world, &run, 2)?;
        assert_eq!(restore(world, &run)?, 2);
        has_no_debris(world, &run, 0);
        Ok(())
    });
}
