//! The name of the processor that the figures come from.

use std::fs;

use comm_reproducible::internal::Backend;

/// What Linux calls it, and its widest vectors. Virtual machines often hide all but the model number.
pub(crate) fn name() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |wanted| {
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.trim() == wanted).map_or("unknown", |(_, value)| value.trim())
    };
    let [name, family, model] = ["model name", "cpu family", "model"].map(field);
    let vectors = Backend::available().next().map_or("", Backend::name);
    format!("{name} (family {family}, model {model}, {vectors})")
}
