//! Parses a kernel's body through the [`Builder`], which checks each operation where it stands.

use super::cursor::{Cursor, Result, axis_named, element_named, list, series};
use super::{names, parse_signature, variant};
use crate::tile::verify::{DEEPEST_NESTING, check_results};
use crate::tile::{Access, Block, Builder, Edge, FastMath, Fold, Index, Kernel, Nan, Op, SCALAR};
use crate::tile::{Atomic, Ordering, Shape, Source, Type, Value, verify};
use crate::{Diagnostic, Element, Location};
use rustc_hash::FxHashMap;

/// The valid kernel that `text` states. Its locations, and an error's, are places in the text.
pub fn parse(text: &str) -> Result<Kernel> {
    let mut parser = Parser::new(Cursor::new(text))?;
    parser.text.expect("{")?;
    parser.insts()?;
    parser.text.expect("}")?;
    parser.text.read("the end of the text", |token| token.is_empty().then_some(()))?;
    let kernel = parser.builder.finish();
    verify(&kernel).map(|()| kernel)
}

/// What follows a `%`, and where.
pub type Label<'a> = (&'a str, Location);

pub struct Parser<'a> {
    pub text: Cursor<'a>,
    pub builder: Builder,
    pub labels: FxHashMap<&'a str, Value>,
    /// In the placed IR: where each label's notes start, for its own parser to read.
    pub notes: Option<Vec<(&'a str, Cursor<'a>)>>,
    /// How many blocks are open.
    depth: usize,
}

impl<'a> AsMut<Cursor<'a>> for Parser<'a> {
    fn as_mut(&mut self) -> &mut Cursor<'a> {
        &mut self.text
    }
}

impl<'a> Parser<'a> {
    /// Reads the signature, and stops at the body.
    pub fn new(mut text: Cursor<'a>) -> Result<Self> {
        let location = text.location.clone();
        let builder = Builder::new(parse_signature::signature(&mut text)?, location);
        Ok(Parser { text, builder, labels: FxHashMap::default(), notes: None, depth: 0 })
    }

    /// Passes the notes in `<` and `>` that may follow a definition in the placed IR.
    fn skip_notes(&mut self, label: &'a str) -> Result<()> {
        if let Some(notes) = self.notes.as_mut().filter(|_| self.text.peek() == "<") {
            notes.push((label, self.text.clone()));
            while self.text.read("`>`", |token| (!token.is_empty()).then_some(token))? != ">" {}
        }
        Ok(())
    }

    pub fn label(&mut self) -> Result<Label<'a>> {
        let location = self.text.location.clone();
        self.text.expect("%")?;
        Ok((self.text.word()?, location))
    }

    pub fn bind(&mut self, labels: Vec<Label<'a>>, values: &[Value]) -> Result<()> {
        for ((label, location), &value) in labels.into_iter().zip(values) {
            if self.labels.insert(label, value).is_some() {
                return Err(Diagnostic::new(format!("`%{label}` is defined twice")).at(&location));
            }
            names::name_in(label).into_iter().for_each(|name| self.builder.name(value, name));
        }
        Ok(())
    }

    pub fn shape(&mut self) -> Result<Shape> {
        self.text.read("a shape such as `16x64`", |token| {
            let (rows, columns) = token.split_once('x')?;
            Some([rows.parse().ok()?, columns.parse().ok()?])
        })
    }

    pub fn declaration(&mut self) -> Result<(Label<'a>, Type)> {
        let label = self.label()?;
        self.text.expect(":")?;
        let ty = self.ty()?;
        self.skip_notes(label.0)?;
        Ok((label, ty))
    }

    pub fn ty(&mut self) -> Result<Type> {
        let mut ty = Type::new(self.text.element()?, SCALAR);
        if self.text.eat("[") {
            ty.shape = self.shape()?;
            self.text.expect("]")?;
        }
        Ok(ty)
    }

    pub fn operand(&mut self) -> Result<Value> {
        self.builder.location = self.text.location.clone();
        if self.text.peek() == "%" {
            let (label, location) = self.label()?;
            let unknown = || Diagnostic::new(format!("`%{label}` is not defined")).at(&location);
            return self.labels.get(label).copied().ok_or_else(unknown);
        }
        let op = if self.text.eat("$") {
            let scalars = &self.builder.signature.scalars;
            let number = |name| scalars.iter().position(|scalar| scalar.name == name);
            Op::Argument(self.text.read("a scalar's name", number)? as u32)
        } else if let Some(element) = self.text.take(element_named) {
            self.text.expect("(")?;
            let wanted = format!("a value of {element}");
            let bits = self.text.read(&wanted, |token| constant_bits(element, token))?;
            self.text.expect(")")?;
            Op::Constant(element, bits)
        } else if let Some(truth) = self.text.take(|token| token.parse::<bool>().ok()) {
            Op::Constant(Element::Bool, truth.into())
        } else {
            let number: i32 = self.text.read("an operand", |token| token.parse().ok())?;
            Op::Constant(Element::I32, number as u32)
        };
        self.builder.value(op)
    }

    fn operands<const COUNT: usize>(&mut self) -> Result<[Value; COUNT]> {
        let miscounted = self.text.error(format!("this operation takes {COUNT} operands"));
        series(self, Self::operand)?.try_into().map_err(|_| miscounted)
    }

    pub fn insts(&mut self) -> Result<()> {
        while !["}", "yield", ""].contains(&self.text.peek()) {
            self.line()?;
        }
        Ok(())
    }

    /// Reads an instruction, or an `allow` line.
    pub fn line(&mut self) -> Result<()> {
        if self.text.eat("allow") {
            self.builder.allowed = self.flags()?;
            return Ok(());
        }
        let (location, allowed) = (self.text.location.clone(), self.builder.allowed);
        let (mut labels, mut types) = (vec![], vec![]);
        if self.text.peek() == "%" {
            (labels, types) = series(self, Self::declaration)?.into_iter().unzip();
            self.text.expect("=")?;
        }
        // An operation that needs a result and declares none is refused below.
        let op = self.op(types.first().copied().unwrap_or(Type::new(Element::I32, SCALAR)))?;
        self.builder.location = location.clone();
        // A line inside a loop or branch is for what follows that line.
        let later = std::mem::replace(&mut self.builder.allowed, allowed);
        let results = match op {
            // Notes change the types of these, so the placed IR's verifier checks them.
            Op::Gemm { .. } | Op::Reduce(..) if self.notes.is_some() => {
                self.builder.append(op, &types)
            }
            _ => self.builder.push(op)?,
        };
        self.builder.allowed = later;
        let given: Vec<Type> = results.iter().map(|&result| self.builder.ty(result)).collect();
        check_results(&types, &given).map_err(|error| error.at(&location))?;
        self.bind(labels, &results)
    }

    fn flags(&mut self) -> Result<FastMath> {
        let named = |word| FastMath::NAMED.iter().find(|(name, _)| *name == word).map(|it| it.1);
        let flags = list(&mut self.text, "()", |text| text.read("a fast-math flag", named))?;
        Ok(flags.into_iter().fold(FastMath::NONE, |all, flag| all | flag))
    }

    fn block(&mut self, labels: Vec<Label<'a>>, types: &[Type]) -> Result<Block> {
        if self.depth == DEEPEST_NESTING {
            return Err(self.text.error(format!("blocks are more than {DEEPEST_NESTING} deep")));
        }
        self.text.expect("{")?;
        let params = self.builder.open_block(types);
        self.bind(labels, &params)?;
        self.depth += 1;
        self.insts()?;
        self.depth -= 1;
        let yields = if self.text.eat("yield") { series(self, Self::operand)? } else { vec![] };
        self.text.expect("}")?;
        self.builder.close_block(yields)
    }

    /// An operation whose first result is declared to have this type.
    fn op(&mut self, Type { element, shape }: Type) -> Result<Op> {
        let unknown = self.text.unexpected("an operation");
        Ok(match self.text.take(Some).unwrap_or_default() {
            "workgroup" => Op::Workgroup(self.text.number()?),
            "iota" => self.text.axis().map(|axis| Op::Iota(axis, shape[axis as usize]))?,
            "fma" => self.operands().map(|[a, b, c]| Op::Fma(a, b, c))?,
            "select" => self.operands().map(|[condition, a, b]| Op::Select(condition, a, b))?,
            "convert" => Op::Convert(element, self.operand()?),
            "bitcast" => Op::Bitcast(element, self.operand()?),
            "broadcast" => Op::Broadcast(self.operand()?, shape),
            "transpose" => Op::Transpose(self.operand()?),
            "reshape" => Op::Reshape(self.operand()?, shape),
            "slice" => self.slice(shape)?,
            "concat" => Op::Concat(self.text.axis()?, series(self, Self::operand)?),
            "reduce" => {
                let (function, tile) = (self.text.read("a function", variant)?, self.operand()?);
                Op::Reduce(function, tile, self.order(tile)?)
            }
            "gemm" => {
                let [a, b, c] = self.operands()?;
                Op::Gemm { a, b, c, step: self.text.option("step")? }
            }
            "load" | "gather" => Op::Load(self.source()?, self.access(shape)?),
            "store" | "scatter" => {
                let (tensor, access) = (self.tensor()?, self.access(shape)?);
                Op::Store(tensor, Access { shape: self.shape()?, ..access }, self.stored()?)
            }
            "atomic" => {
                let update = self.text.read("an update such as `add`", variant)?;
                let (tensor, access, value) = (self.tensor()?, self.access(shape)?, self.stored()?);
                let expected = self.text.eat("expecting").then(|| self.operand()).transpose()?;
                let ordering = self.text.take(variant).unwrap_or(Ordering::AcquireRelease);
                Op::Atomic(Atomic { update, ordering, expected }, tensor, access, value)
            }
            "butterfly" => {
                let tile = self.operand()?;
                self.text.expect("by")?;
                Op::Butterfly {
                    tile,
                    mask: self.text.number()?,
                    run: self.text.option("run")?.unwrap_or(1),
                }
            }
            "break" => Op::Break(self.operand()?),
            "for" => self.for_loop()?,
            "if" => {
                let (condition, then) = (self.operand()?, self.block(vec![], &[])?);
                self.text.expect("else")?;
                Op::If { condition, then, otherwise: self.block(vec![], &[])? }
            }
            "e4m3_requantise" => {
                let x = self.operand()?;
                let rules = [
                    ("nan_to_zero", Nan::Zero),
                    ("no_nan", Nan::Absent),
                    ("in_range", Nan::InRange),
                ];
                let rule = rules.into_iter().find(|(word, _)| self.text.eat(word));
                Op::Requantise(rule.map_or(Nan::Keep, |(_, nan)| nan), x)
            }
            "rms_norm" => {
                let [x, gain, epsilon] = self.operands()?;
                Op::RmsNorm { x, gain, epsilon, order: self.order(x)? }
            }
            "softmax_cubic" => {
                let [scores, scalars @ ..] = self.operands::<5>()?;
                Op::SoftmaxCubic(scores, scalars, self.order(scores)?)
            }
            word => self.function(word)?.ok_or(unknown)?,
        })
    }

    fn function(&mut self, word: &str) -> Result<Option<Op>> {
        Ok(if let Some(function) = variant(word) {
            Some(Op::Unary(function, self.operand()?))
        } else if let Some(function) = variant(word) {
            Some(self.operands().map(|[a, b]| Op::Binary(function, a, b))?)
        } else if let Some(comparison) = variant(word) {
            Some(self.operands().map(|[a, b]| Op::Compare(comparison, a, b))?)
        } else {
            None
        })
    }

    fn slice(&mut self, shape: Shape) -> Result<Op> {
        let tile = self.operand()?;
        self.text.expect("at")?;
        let row = self.text.number()?;
        self.text.expect(",")?;
        Ok(Op::Slice { tile, start: [row, self.text.number()?], shape })
    }

    fn for_loop(&mut self) -> Result<Op> {
        let (mut labels, mut initial) = (vec![self.label()?], vec![]);
        self.text.expect("in")?;
        let count = self.operand()?;
        if self.text.eat("carry") {
            initial = list(self, "()", |parser| {
                let label = parser.label()?;
                parser.skip_notes(label.0)?;
                labels.push(label);
                parser.text.expect("=")?;
                parser.operand()
            })?;
        }
        let carried = initial.iter().map(|&value| self.builder.ty(value));
        let types: Vec<Type> =
            [Type::new(Element::I32, SCALAR)].into_iter().chain(carried).collect();
        Ok(Op::For { count, initial, body: self.block(labels, &types)? })
    }

    pub fn order(&mut self, tile: Value) -> Result<Vec<Fold>> {
        if !self.text.eat("order") {
            return Ok(Fold::default_order(self.builder.ty(tile).shape[1]));
        }
        list(&mut self.text, "()", |text| {
            let count = text.number()?;
            text.expect("by")?;
            Ok(Fold { count, stride: text.number()?, pairwise: text.eat("pairwise") })
        })
    }

    pub fn tensor(&mut self) -> Result<u32> {
        let tensors = &self.builder.signature.tensors;
        let number = |name| tensors.iter().position(|tensor| tensor.name == name);
        Ok(self.text.read("a tensor's name", number)? as u32)
    }

    fn source(&mut self) -> Result<Source> {
        // A tensor may be called `f16`, so only the bracket tells it from a constant.
        let mut ahead = self.text.clone();
        let is_name = ahead.word().is_ok() && ahead.peek() == "[";
        let weights = &self.builder.signature.weights;
        let number = |name| weights.iter().position(|weight| is_name && weight.name == name);
        if let Some(number) = self.text.take(number) {
            return Ok(Source::Weight(number as u32));
        }
        if is_name && let Ok(number) = self.tensor() {
            return Ok(Source::Tensor(number));
        }
        let unknown = self.text.unexpected("a tensor, a weight or a tile");
        self.operand().map(Source::Tile).map_err(|error| if is_name { unknown } else { error })
    }

    fn access(&mut self, shape: Shape) -> Result<Access> {
        let indices = list(self, "[]", Self::index)?;
        let mask = self.text.eat("where").then(|| self.operand()).transpose()?;
        Ok(Access { shape, indices, mask })
    }

    fn index(&mut self) -> Result<Index> {
        let (start, along) = match self.text.take(axis_named) {
            Some(axis) => (self.builder.constant(Element::I32, 0.0), Some(axis)),
            None => (self.operand()?, self.text.eat("+").then(|| self.text.axis()).transpose()?),
        };
        Ok(Index { start, along, edge: self.text.take(variant).unwrap_or(Edge::Zero) })
    }

    fn stored(&mut self) -> Result<Value> {
        self.text.expect(",")?;
        self.operand()
    }
}

/// The bits of a number, or bits given in hexadecimal. An integer must fit as it is.
fn constant_bits(element: Element, token: &str) -> Option<u32> {
    if let Some(digits) = token.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok();
    }
    let value = token.parse().ok()?;
    Some(element.encode(value)).filter(|&bits| element.is_float() || element.decode(bits) == value)
}
