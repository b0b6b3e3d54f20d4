//! The rules for ghosts beyond the end of a bounded axis.

/// What the ghosts beyond one end of a bounded axis hold after an exchange.
///
/// For an axis `a b c d` and three ghosts at its low end:
///
/// | Rule | Padded axis | `numpy.pad` mode |
/// | --- | --- | --- |
/// | `Untouched` | `? ? ? a b c d` | `empty` |
/// | `Constant(k)` | `k k k a b c d` | `constant` |
/// | `Edge` | `a a a a b c d` | `edge` |
/// | `Mirror` | `c b a a b c d` | `symmetric` |
/// | `Reflect` | `d c b a b c d` | `reflect` |
///
/// No rule changes a sign: for the velocity at a solid wall, use `Mirror` and negate the cells
/// [`beyond`](crate::Halo::beyond) it.
///
/// Ghosts wider than the axis keep folding by the same rule. Axes are padded in order, so a corner
/// between two constants takes the later axis's. A corner beside an untouched side is untouched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Boundary<E> {
    /// Whatever you put there.
    #[default]
    Untouched,
    /// This value. A plan for several fields takes a tuple, with one value for each.
    Constant(E),
    /// Copies of the last cell.
    Edge,
    /// The cells in reverse order, starting with the last: the mirror stands on its outer face.
    Mirror,
    /// The cells in reverse order, skipping the last: the mirror stands on its centre.
    Reflect,
}

impl<E> Boundary<E> {
    /// The same rule with another constant.
    pub(crate) fn map<F>(self, convert: impl FnOnce(E) -> F) -> Boundary<F> {
        match self {
            Self::Untouched => Boundary::Untouched,
            Self::Constant(value) => Boundary::Constant(convert(value)),
            Self::Edge => Boundary::Edge,
            Self::Mirror => Boundary::Mirror,
            Self::Reflect => Boundary::Reflect,
        }
    }
}

/// One end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before index 0: north on the first axis of a 2D array, west on the second.
    Low,
    /// After the last index: south, or east.
    High,
}
