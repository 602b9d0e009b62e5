//! Parses a signature, up to the brace that opens the kernel's body. A declaration's options come
//! in the order in which they print.

use super::cursor::{Cursor, Result, list, series};
use crate::Element;
use crate::expr::Expr;
use crate::signature::{ImagePlace, Intent, Scalar, Signature};
use crate::signature::{Synthetic, Tensor, Tolerance, Weight};
use crate::storage::{Bit, BlockLayout, Storage};
use crate::tile::verify::DEEPEST_FORMULA;
use std::collections::BTreeMap;

pub fn signature(text: &mut Cursor) -> Result<Signature> {
    text.expect("kernel")?;
    let (name, summary) = (text.word()?.to_owned(), text.string()?.unwrap_or_default());
    let mut signature = Signature { name, summary, ..Signature::default() };
    while text.peek() != "{" {
        let unknown = text.unexpected("a declaration or `{`");
        match text.take(Some).unwrap_or_default() {
            "scalar" => signature.scalars.push(scalar(text)?),
            "tensor" => signature.tensors.push(tensor(text)?),
            "weight" => signature.weights.push(weight(text)?),
            "image_bytes" => signature.weight_image_bytes = Some(text.number()?),
            "grid" => signature.grid = series(text, |text| formula(text, 0))?,
            "test" => signature.test_cases.push(case(text)?),
            "bench" => signature.bench_case = Some(case(text)?),
            _ => return Err(unknown),
        }
    }
    Ok(signature)
}

fn name_and_element<'a>(text: &mut Cursor<'a>) -> Result<(&'a str, Element)> {
    let name = text.word()?;
    text.expect(":")?;
    Ok((name, text.element()?))
}

fn scalar(text: &mut Cursor) -> Result<Scalar> {
    let (name, element) = name_and_element(text)?;
    let free = Scalar::new(name, element);
    Ok(Scalar {
        minimum: text.option("minimum")?.unwrap_or(free.minimum),
        maximum: text.option("maximum")?.unwrap_or(free.maximum),
        multiple_of: text.option("multiple_of")?.unwrap_or(free.multiple_of),
        group: if text.eat("group") { Some(text.word()?.to_owned()) } else { None },
        ..free
    })
}

fn tensor(text: &mut Cursor) -> Result<Tensor> {
    let (name, element) = name_and_element(text)?;
    let mut tensor = Tensor::new(name, element, list(text, "[]", |text| formula(text, 0))?);
    tensor.writable = text.eat("writable");
    tensor.large = text.eat("large");
    if text.eat("planes") {
        tensor.storage = Storage::Planes { slot_bits: list(text, "()", Cursor::number)? };
    } else if text.eat("strides") {
        let strides = list(text, "()", |text| formula(text, 0))?;
        text.expect("offset")?;
        tensor.storage = Storage::Strided { strides, offset: term(text, 0)? };
    }
    tensor.synthetic = synthetic(text)?;
    tensor.synthetic_range = synthetic_range(text)?;
    tensor.tolerance = figures(text, "tolerance")?.map(|[rms, max]| Tolerance { rms, max });
    if text.eat("intended") {
        let named = |word: &str| Intent::ALL.iter().copied().find(|intent| intent.name() == word);
        tensor.intended = list(text, "()", |text| text.read("an intent", named))?;
    }
    Ok(tensor)
}

fn weight(text: &mut Cursor) -> Result<Weight> {
    let (name, element) = name_and_element(text)?;
    let mut weight = Weight::new(name, element, list(text, "[]", Cursor::number)?);
    weight.key = text.string()?;
    weight.narrow = text.eat("narrow");
    if text.eat("at") {
        let offsets_bytes = list(text, "()", Cursor::number)?;
        let bit = |text: &mut Cursor| Ok(Bit(text.axis()?, text.number()?));
        let bits = if text.eat("bits") { list(text, "()", bit)? } else { vec![] };
        let layout = BlockLayout { bits, column_major: text.eat("column_major") };
        weight.image = Some(ImagePlace { offsets_bytes, layout });
    }
    weight.synthetic = synthetic(text)?;
    weight.synthetic_range = synthetic_range(text)?;
    Ok(weight)
}

fn synthetic(text: &mut Cursor) -> Result<Synthetic> {
    let given = |[mean, amplitude, nan_share]: [f64; 3]| Synthetic { mean, amplitude, nan_share };
    Ok(figures(text, "synthetic")?.map(given).unwrap_or_default())
}

fn synthetic_range(text: &mut Cursor) -> Result<Option<[Expr; 2]>> {
    let miscounted = text.error("`range` takes 2 formulas");
    if !text.eat("range") {
        return Ok(None);
    }
    list(text, "()", |text| formula(text, 0))?.try_into().map(Some).map_err(|_| miscounted)
}

/// The numbers in brackets after `keyword`, if that comes next.
fn figures<const COUNT: usize>(text: &mut Cursor, keyword: &str) -> Result<Option<[f64; COUNT]>> {
    let miscounted = text.error(format!("`{keyword}` takes {COUNT} numbers"));
    if !text.eat(keyword) {
        return Ok(None);
    }
    list(text, "()", Cursor::number)?.try_into().map(Some).map_err(|_| miscounted)
}

fn case(text: &mut Cursor) -> Result<BTreeMap<String, f64>> {
    let values = list(text, "()", |text| {
        let name = text.word()?.to_owned();
        text.expect("=")?;
        Ok((name, text.number()?))
    });
    Ok(values?.into_iter().collect())
}

/// A term, or two with an operator between them.
fn formula(text: &mut Cursor, depth: usize) -> Result<Expr> {
    let left = term(text, depth)?;
    let operator = text.take(|token| match token {
        "+" => Some(Expr::Add as fn(_) -> _),
        "-" => Some(Expr::Sub),
        "*" => Some(Expr::Mul),
        "/" => Some(Expr::Div),
        _ => None,
    });
    Ok(match operator {
        Some(operator) => operator(Box::new([left, term(text, depth)?])),
        None => left,
    })
}

fn term(text: &mut Cursor, depth: usize) -> Result<Expr> {
    if depth > DEEPEST_FORMULA {
        Err(text.error(format!("this formula is more than {DEEPEST_FORMULA} deep")))
    } else if text.eat("(") {
        let inner = formula(text, depth + 1)?;
        text.expect(")").map(|()| inner)
    } else if text.peek().starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
        text.number().map(Expr::Constant)
    } else {
        Ok(Expr::Scalar(text.word()?.to_owned()))
    }
}
