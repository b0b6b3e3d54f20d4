//! Strings and configuration structs.

use comm_collectives::{Collectives, ErrorKind};
use comm_core::testing::on_ranks;
use serde::{Deserialize, Serialize};

use crate::refused;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Config {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restart: Option<String>,
    mesh: String,
    tolerance: f64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Unreadable {
    #[serde(skip_serializing)]
    #[expect(dead_code, reason = "decoding fails for want of it")]
    needed: u8,
}

#[test]
fn values_travel_whole() {
    on_ranks([1, 3], |world| {
        let (rank, last) = (world.rank(), world.size() - 1);
        let config =
            Config { restart: None, mesh: "größe".repeat(1000), tolerance: f64::INFINITY };
        let ours = (rank == last).then_some(&config);
        assert_eq!(world.broadcast_serialized(last, ours).as_ref(), Ok(&config));

        let names: Vec<String> = (0..=last).map(|rank| "é".repeat(rank)).collect();
        assert_eq!(world.all_gather_serialized(&names[rank]).as_ref(), Ok(&names));
        assert_eq!(
            world.gather_serialized(last, &names[rank]),
            Ok((rank == last).then_some(names))
        );

        let nothing = world.broadcast_serialized::<String>(last, None);
        refused(world, nothing, ErrorKind::InvalidArgument, &["no value"]);
        let unreadable = world.gather_serialized(last, &Unreadable { needed: 1 });
        refused(world, unreadable, ErrorKind::InvalidData, &["needed"]);
    });
}
