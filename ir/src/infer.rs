//! Finds scalars from the shapes of a kernel's inputs.

use crate::expr::Expr;
use crate::signature::Tensor;
use crate::storage::Storage;

type Scalars = std::collections::BTreeMap<String, f64>;

/// Adds the scalars that the stored shapes decide. It checks nothing: the caller compares every
/// shape with what the scalars then give.
pub fn scalars(shapes: &[(&Tensor, &[u64])], known: &mut Scalars) {
    let equations = shapes.iter().flat_map(|&(tensor, shape)| {
        // Planes put a part of the last axis, which is constant, before the others.
        let skipped = usize::from(matches!(tensor.storage, Storage::Planes { .. }));
        let extents = tensor.extents.iter().take(tensor.extents.len().saturating_sub(skipped));
        extents.zip(shape.iter().skip(skipped))
    });
    let equations: Vec<_> = equations.collect();
    while let Some((name, value)) =
        equations.iter().find_map(|&(formula, &extent)| solve(formula, extent as f64, known))
    {
        known.insert(name.into(), value);
    }
}

/// The one unknown scalar of `formula`, and the value that makes the formula `result`.
fn solve<'a>(formula: &'a Expr, result: f64, known: &Scalars) -> Option<(&'a str, f64)> {
    let value = |side: &Expr| side.evaluate(&|name| Some(*known.get(name)? as i32)).map(f64::from);
    let sides = |[a, b]: &'a [Expr; 2]| match (value(a), value(b)) {
        (None, Some(b)) => Some((a, b, true)),
        (Some(a), None) => Some((b, a, false)),
        _ => None,
    };
    let (unknown, result) = match formula {
        Expr::Scalar(name) => return (!known.contains_key(name)).then_some((name, result)),
        Expr::Add(pair) => sides(pair).map(|(unknown, other, _)| (unknown, result - other))?,
        Expr::Sub(pair) => match sides(pair)? {
            (unknown, other, true) => (unknown, result + other),
            (unknown, other, false) => (unknown, other - result),
        },
        Expr::Mul(pair) => sides(pair).map(|(unknown, other, _)| (unknown, result / other))?,
        // A quotient has lost its remainder.
        _ => return None,
    };
    result.is_finite().then(|| solve(unknown, result.trunc(), known))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    #[test]
    fn formulas_are_solved_once_their_other_scalars_are_known() {
        let scalar = |name: &str| Expr::Scalar(name.into());
        let rows =
            Expr::Sub([Expr::Mul([scalar("a"), scalar("b")].into()), Expr::Constant(1)].into());
        let half = Expr::Div([scalar("c"), Expr::Constant(2)].into());
        let tensor = Tensor::new("x", Element::F16, vec![rows, half, scalar("b")]);
        let mut known = Scalars::new();
        scalars(&[(&tensor, &[11, 5, 3])], &mut known);
        assert_eq!(known, [("a".into(), 4.0), ("b".into(), 3.0)].into());
    }
}
