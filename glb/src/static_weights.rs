//! The weights that a group has before the law moves them.

use glbd_types::Rate;

use crate::Mode;

/// Either is zero where unknown.
#[derive(Clone, Copy)]
pub(crate) struct PathRates {
    pub(crate) own_link: Rate,
    /// From the link bandwidth community.
    pub(crate) advertised: Rate,
}

/// A weight for each path, on no particular scale. A path that is not to be used is None, and gets 0.
pub(crate) fn static_weights(
    mode: Mode,
    paths: impl Iterator<Item = Option<PathRates>> + Clone,
) -> impl Iterator<Item = f64> + Clone {
    let all = |test: &dyn Fn(PathRates) -> bool| paths.clone().flatten().all(test);
    let links_known = all(&|path| path.own_link > Rate::ZERO);
    let advertised = mode != Mode::Ecmp && all(&|path| path.advertised > Rate::ZERO);
    // Equal links that are all slower than what is advertised would hide every difference. That
    // is a lab, whose virtual links claim one speed whatever they stand for.
    let first_link = paths.clone().flatten().next().map(|path| path.own_link);
    let links_hide_all =
        all(&|path| Some(path.own_link) == first_link && path.own_link < path.advertised);
    paths.map(move |path| match path {
        None => 0.0,
        Some(path) if advertised && links_known && !links_hide_all => {
            path.advertised.min(path.own_link).bytes_per_second()
        }
        Some(path) if advertised => path.advertised.bytes_per_second(),
        Some(path) if links_known && mode.is_dynamic() => path.own_link.bytes_per_second(),
        Some(_) => 1.0,
    })
}
