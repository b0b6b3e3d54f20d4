//! `cargo xtask bench`: launches the benchmarks, and reports each case as a ratio to its baseline.

use std::fs;
use std::num::NonZero;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::launch::{Cores, Launcher};
use crate::nodes::Nodes;
use crate::workspace::{Workspace, shown};
use crate::{chart, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only cases whose GROUP/CASE contains one of these
    filter: Vec<String>,
    /// The number of ranks; the targets are set for 2
    #[arg(short = 'n', default_value = "2")]
    ranks: NonZero<usize>,
    /// Time each case for 0.3 s only, without criterion's statistics
    #[arg(long)]
    quick: bool,
    /// Check each case's answers, and time nothing
    #[arg(long, conflicts_with = "quick")]
    check: bool,
}

/// One measured case, as the `benches` program writes it and as the summary holds it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) group: String,
    pub(crate) case: String,
    variant: Option<String>,
    ranks: usize,
    ours_ns: f64,
    baseline_ns: f64,
    /// The name of the fastest baseline.
    baseline: String,
    pub(crate) ratio: f64,
    pub(crate) target: Option<f64>,
    rounds: usize,
}

impl Row {
    pub(crate) fn misses(&self) -> bool {
        self.target.is_some_and(|target| self.ratio > target)
    }
}

pub(crate) fn measure(workspace: &Workspace, args: &Args) -> Result<()> {
    let program = workspace.build_release("--bin", "benches")?;
    let launcher = Launcher::new(workspace, Nodes::default())?;
    let directory = workspace.results("bench")?;
    let scratch = tempfile::tempdir_in(&directory)?;
    let mode = if args.check {
        "check"
    } else if args.quick {
        "quick"
    } else {
        "full"
    };

    let mut rows = Vec::<Row>::new();
    let mut cases = 0;
    for (setting, ranks, cores, shared_memory) in [
        ("usual", args.ranks.get(), Cores::Bound, "1"),
        ("no-shared-memory", args.ranks.get(), Cores::Bound, "0"),
        ("one-rank", 1, Cores::Shared, "1"),
    ] {
        let output = scratch.path().join(setting);
        let mut command = launcher.command(ranks, cores)?;
        command.arg(&program).args(["--setting", setting, "--mode", mode, "--output"]).arg(&output);
        command.arg("--").args(&args.filter).env("COMM_SHARED_MEMORY", shared_memory);
        command.env("CRITERION_HOME", directory.join("criterion"));
        let status = process::status_within(&mut command, Duration::from_secs(15 * 60))?;
        process::require_success(&command, status)?;
        // A case that was checked but not timed is `null`.
        let results: Vec<Option<Row>> = serde_json::from_str(&fs::read_to_string(output)?)?;
        cases += results.len();
        rows.extend(results.into_iter().flatten());
    }
    ensure!(cases > 0, "no benchmark matches {:?}", args.filter);
    if args.check {
        println!("{cases} benchmarks give the right answers");
        return Ok(());
    }

    let rows = worst_variants(rows);
    let (summary, picture) = (directory.join("summary.json"), directory.join("ratios.svg"));
    fs::write(&summary, serde_json::to_string_pretty(&rows)?)?;
    fs::write(&picture, chart::draw(&rows)?)?;
    print_table(&rows);
    println!("Wrote {} and {}", shown(&summary), shown(&picture));
    Ok(())
}

/// One row for each case, group by group: that of its variant with the highest ratio.
fn worst_variants(rows: Vec<Row>) -> Vec<Row> {
    let mut kept = Vec::<Row>::new();
    for row in rows {
        match kept.iter_mut().find(|other| other.group == row.group && other.case == row.case) {
            Some(other) if other.ratio < row.ratio => *other = row,
            Some(_) => {}
            None => {
                let last = kept.iter().rposition(|other| other.group == row.group);
                kept.insert(last.map_or(kept.len(), |last| last + 1), row);
            }
        }
    }
    kept
}

/// Prints a table that is also valid Markdown.
fn print_table(rows: &[Row]) {
    let header = ["Group", "Case", "Ours (µs)", "Baseline (µs)", "Ratio", "Target", "Against"];
    let mut table = vec![header.map(String::from)];
    for row in rows {
        let verdict = if row.misses() { "MISSED " } else { "" };
        let variant = row.variant.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        table.push([
            row.group.clone(),
            row.case.clone(),
            microseconds(row.ours_ns),
            microseconds(row.baseline_ns),
            format!("{:.2}", row.ratio),
            row.target.map(|target| format!("{verdict}{target:.2}")).unwrap_or_default(),
            format!("{}{variant}", row.baseline),
        ]);
    }
    let widths: [usize; 7] = std::array::from_fn(|column| {
        table.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });
    let is_number = |column| (2..6).contains(&column);
    let rule = |column| "-".repeat(widths[column] - 1) + if is_number(column) { ":" } else { "-" };
    table.insert(1, std::array::from_fn(rule));
    println!();
    for cells in table {
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            if is_number(column) {
                print!("| {cell:>width$} ")
            } else {
                print!("| {cell:<width$} ")
            }
        }
        println!("|");
    }
    let targets = rows.iter().filter(|row| row.target.is_some()).count();
    let missed = rows.iter().filter(|row| row.misses()).count();
    println!("\nTargets met: {} of {targets}.", targets - missed);
}

/// Three significant digits, or all those before the point.
fn microseconds(nanoseconds: f64) -> String {
    let decimals = (5.0 - nanoseconds.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{:.decimals$}", nanoseconds / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(case: &str, ratio: f64) -> Row {
        Row {
            group: "halo".into(),
            case: case.into(),
            variant: None,
            ranks: 2,
            ours_ns: ratio,
            baseline_ns: 1.0,
            baseline: "packed".into(),
            ratio,
            target: Some(0.5),
            rounds: 1,
        }
    }

    #[test]
    fn a_case_is_judged_by_its_worst_variant() {
        let rows = worst_variants(vec![row("a", 0.3), row("b", 0.5), row("a", 0.6), row("b", 0.1)]);
        let verdicts: Vec<_> =
            rows.iter().map(|row| (&*row.case, row.ratio, row.misses())).collect();
        assert_eq!(verdicts, [("a", 0.6, true), ("b", 0.5, false)]);
    }

    #[test]
    fn times_keep_three_digits() {
        assert_eq!(
            [271.4, 3412.0, 27_160.0, 6_600_400.0].map(microseconds),
            ["0.271", "3.41", "27.2", "6600"]
        );
    }
}
