//! Rows that every rank has, merged on their way to rank 0.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::courier::{Courier, Subject};
use crate::error::Result;

/// Rows by their key.
pub(super) type Table = BTreeMap<String, Row>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Row {
    pub(super) numbers: Vec<u64>,
    pub(super) text: String,
}

/// Ends each field of a row. No key holds it, and it is taken out of a text.
const END: char = '\0';

fn encode(table: &Table) -> String {
    let row = |(key, Row { numbers, text }): (&String, &Row)| {
        let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
        format!("{key}{END}{}{END}{}{END}", numbers.join(" "), text.replace(END, ""))
    };
    table.iter().map(row).collect()
}

fn decode(text: &str) -> Table {
    let fields: Vec<_> = text.split(END).collect();
    let row = |&[key, numbers, text]: &[&str; 3]| {
        let numbers = numbers.split(' ').flat_map(str::parse).collect();
        (key.to_owned(), Row { numbers, text: text.to_owned() })
    };
    fields.as_chunks().0.iter().map(row).collect()
}

/// Collective. Gives rank 0 the rows of all ranks, with those of one key merged in any order.
pub(super) fn gather(
    courier: &mut Courier,
    mut table: Table,
    merge: fn(&mut Row, Row),
) -> Result<Option<Table>> {
    let mut awaited = courier.children().len();
    while awaited > 0 {
        let Some(letter) = courier.receive(Subject::Table)? else {
            std::thread::yield_now();
            continue;
        };
        awaited -= 1;
        for (key, row) in decode(&String::from_utf8_lossy(&letter.bytes)) {
            match table.entry(key) {
                Entry::Occupied(known) => merge(known.into_mut(), row),
                Entry::Vacant(new) => drop(new.insert(row)),
            }
        }
    }
    let Some(parent) = courier.parent() else { return Ok(Some(table)) };
    courier.send(parent, Subject::Table, encode(&table).as_bytes())?;
    Ok(None)
}
