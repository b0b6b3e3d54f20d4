//! Rules about the sources that no compiler checks.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

/// The files at or below `path`.
fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.exists().then(|| path.to_owned())),
    }
}

#[test]
fn the_core_imports_only_downwards() {
    let source = root().join("comm-core/src");
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let name = |line: &str| {
        Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')?.to_owned())
    };
    let floors: Vec<String> = lib.lines().filter_map(name).collect();
    assert!(floors.len() > 10, "{floors:?}");
    // The harness is on top, and uses the public names.
    for (level, floor) in floors.iter().enumerate().filter(|(_, floor)| *floor != "testing") {
        for file in
            [files(&source.join(floor)), files(&source.join(format!("{floor}.rs")))].concat()
        {
            let text = fs::read_to_string(&file).unwrap();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                for path in line.split("crate::").skip(1) {
                    let used = path.split(|c: char| !c.is_alphanumeric() && c != '_').next();
                    let is_below = floors[..=level].iter().any(|it| Some(&**it) == used);
                    assert!(is_below, "{} has {line}", file.display());
                }
            }
        }
    }
}

#[test]
fn no_example_in_the_docs_discards_the_exit_code_of_run() {
    let crates = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    let places = crates.flat_map(|it| [it.join("src"), it.join("README.md")]);
    let places = places.chain(["docs", "README.md"].map(|it| root().join(it)));
    let mut examples = 0;
    for file in
        places.flat_map(|place| files(&place)).filter(|it| !it.starts_with(root().join("target")))
    {
        let text = fs::read_to_string(&file).unwrap();
        for block in text.split("```").skip(1).step_by(2).filter(|block| block.contains("run(|")) {
            examples += 1;
            assert!(
                block.starts_with("compile_fail") || block.contains("ExitCode"),
                "{}: {block}",
                file.display()
            );
        }
    }
    assert!(examples > 20, "{examples}");
}
