//! One parameter of a `#[kernel]`: its kind, and the declaration that its attributes make.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Error, Expr, FnArg, MetaNameValue, Pat, PatType, Result, Token, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Constant,
    Scalar,
    Input,
    Output,
    Weights,
}

pub struct Parameter {
    pub kind: Kind,
    pub name: Ident,
    /// As it was written, without its attributes.
    pub plain: PatType,
    /// The extents of its `#[shape]`.
    shape: Vec<Expr>,
    /// Its strides and offset.
    view: Vec<Expr>,
    /// The method calls that its attributes become.
    settings: TokenStream,
}

pub fn is_constant(argument: &FnArg) -> bool {
    matches!(argument, FnArg::Typed(typed) if typed.attrs.iter().any(|a| a.path().is_ident("constant")))
}

fn kind(ty: &Type) -> Result<Kind> {
    let named = |ty: &Type, name: &str| matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name));
    match ty {
        Type::Group(group) => kind(&group.elem),
        Type::Reference(to) if named(&to.elem, "Tensor") => {
            Ok(if to.mutability.is_some() { Kind::Output } else { Kind::Input })
        }
        Type::Reference(to) if named(&to.elem, "Weights") && to.mutability.is_none() => {
            Ok(Kind::Weights)
        }
        _ if named(ty, "Tile") => Ok(Kind::Scalar),
        _ => Err(Error::new_spanned(
            ty,
            "a kernel takes `&Tensor<E>`, `&mut Tensor<E>`, `&Weights<E>`, a run-time scalar such \
             as `Tile<F32>`, or a build-time value marked `#[constant]`",
        )),
    }
}

/// The `name = value` pairs of an attribute.
pub fn pairs(attribute: &Attribute) -> Result<Vec<(Ident, Expr)>> {
    let pairs =
        attribute.parse_args_with(Punctuated::<MetaNameValue, Token![,]>::parse_terminated)?;
    pairs.into_iter().map(|pair| Ok((pair.path.require_ident()?.clone(), pair.value))).collect()
}

fn unknown(what: &str, found: &Ident, allowed: &[&str]) -> Error {
    Error::new(found.span(), format!("`{found}` is not {what}; allowed: {}", allowed.join(", ")))
}

fn keyed(attribute: &Attribute, allowed: &[&str]) -> Result<Vec<(Ident, Expr)>> {
    let pairs = pairs(attribute)?;
    match pairs.iter().find(|(key, _)| !allowed.iter().any(|name| key == name)) {
        Some((key, _)) => Err(unknown("a key of this attribute", key, allowed)),
        None => Ok(pairs),
    }
}

fn formula(value: &Expr) -> TokenStream {
    quote_spanned!(value.span()=> ::tilekiln_dsl::__private::formula(|| #value))
}

fn synthetic(attribute: &Attribute) -> Result<TokenStream> {
    let pairs = keyed(attribute, &["mean", "amplitude", "nan_share", "minimum", "maximum"])?;
    let (range, bell): (Vec<_>, Vec<_>) =
        pairs.iter().partition(|(key, _)| key == "minimum" || key == "maximum");
    let range = match range[..] {
        [] => quote!(),
        [(a, low), (b, high)] | [(b, high), (a, low)] if a == "minimum" && b == "maximum" => {
            let (low, high) = (formula(low), formula(high));
            quote!(.synthetic_range(#low, #high))
        }
        [(key, _), ..] => {
            return Err(Error::new(key.span(), "write `#[synthetic(minimum = .., maximum = ..)]`"));
        }
    };
    Ok(bell.iter().map(|(key, value)| quote!(.#key(#value))).chain([range]).collect())
}

fn intended(attribute: &Attribute) -> Result<TokenStream> {
    const INTENTS: &[&str] = &["race", "unwritten", "vacuous"];
    let words =
        attribute.parse_args_with(Punctuated::<Ident, Token![,]>::parse_separated_nonempty)?;
    let calls = words.iter().map(|word| match INTENTS.iter().find(|intent| word == intent) {
        Some(intent) => Ok(quote!(.intended(#intent))),
        None => Err(unknown("something that an output can intend", word, INTENTS)),
    });
    calls.collect()
}

impl Parameter {
    pub fn parse(argument: &FnArg) -> Result<Parameter> {
        let FnArg::Typed(typed) = argument else {
            return Err(Error::new_spanned(
                argument,
                "a kernel is a free function, with no `self`",
            ));
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            return Err(Error::new_spanned(&typed.pat, "a kernel's parameter needs a plain name"));
        };
        let kind = if is_constant(argument) { Kind::Constant } else { kind(&typed.ty)? };
        let (name, mut plain) = (pattern.ident.clone(), typed.clone());
        plain.attrs.clear();
        let mut parameter =
            Parameter { kind, name, plain, shape: vec![], view: vec![], settings: quote!() };
        for attribute in &typed.attrs {
            let setting = parameter.setting(attribute)?;
            parameter.settings.extend(setting);
        }
        if parameter.shape.is_empty() && !matches!(kind, Kind::Constant | Kind::Scalar) {
            let message = format!("`{}` needs its extents, as in `#[shape(m, n)]`", pattern.ident);
            return Err(Error::new(pattern.ident.span(), message));
        }
        Ok(parameter)
    }

    fn setting(&mut self, attribute: &Attribute) -> Result<TokenStream> {
        let allowed: &[&str] = match self.kind {
            Kind::Constant => &["constant"],
            Kind::Scalar => &["limits", "multiple_of", "group"],
            Kind::Input => &["shape", "planes", "synthetic", "strides", "offset", "large"],
            Kind::Output => &[
                "shape",
                "planes",
                "synthetic",
                "tolerance",
                "intended",
                "strides",
                "offset",
                "large",
            ],
            Kind::Weights => &["shape", "synthetic"],
        };
        let name = attribute.path().require_ident()?;
        if !allowed.iter().any(|allowed| name == allowed) {
            return Err(unknown("an attribute of this parameter", name, allowed));
        }
        let list = || attribute.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        Ok(match name.to_string().as_str() {
            "constant" => attribute.meta.require_path_only().map(|_| quote!())?,
            "shape" => {
                self.shape = list()?.into_iter().collect();
                let extents = self.shape.iter().map(formula);
                quote!(.shape(::std::vec![#(#extents),*]))
            }
            "strides" => {
                let strides = Vec::from_iter(list()?);
                let formulas = Vec::from_iter(strides.iter().map(formula));
                self.view.extend(strides);
                quote!(.strides(::std::vec![#(#formulas),*]))
            }
            "offset" => {
                let offset = attribute.parse_args()?;
                let formula = formula(&offset);
                self.view.push(offset);
                quote!(.offset(#formula))
            }
            "large" => attribute.meta.require_path_only().map(|_| quote!(.large()))?,
            "planes" => list().map(|bits| quote!(.planes(&[#bits])))?,
            "group" => {
                let group = attribute.parse_args::<Ident>()?.unraw().to_string();
                quote!(.group(#group))
            }
            "synthetic" => synthetic(attribute)?,
            "intended" => intended(attribute)?,
            "tolerance" => match &keyed(attribute, &["rms", "max"])?[..] {
                [(a, rms), (b, max)] | [(b, max), (a, rms)] if a == "rms" && b == "max" => {
                    quote!(.tolerance(#rms, #max))
                }
                _ => {
                    return Err(Error::new(
                        name.span(),
                        "write `#[tolerance(rms = .., max = ..)]`",
                    ));
                }
            },
            _ => attribute.parse_args::<Expr>().map(|value| quote!(.#name(#value)))?,
        })
    }

    /// The variables that its shape, strides and offset name. A name in upper case is a Rust constant.
    pub fn extent_names(&self) -> Vec<Ident> {
        struct Names(Vec<Ident>);
        impl Visit<'_> for Names {
            fn visit_expr_call(&mut self, call: &syn::ExprCall) {
                call.args.iter().for_each(|argument| self.visit_expr(argument));
            }

            fn visit_expr_path(&mut self, path: &syn::ExprPath) {
                let variable = |name: &&Ident| !name.to_string().starts_with(char::is_uppercase);
                self.0.extend(path.path.get_ident().filter(variable).cloned());
            }
        }
        let mut names = Names(Vec::new());
        self.shape.iter().chain(&self.view).for_each(|extent| names.visit_expr(extent));
        names.0
    }

    /// The statement that declares it, unless it is a constant.
    pub fn declaration(&self) -> TokenStream {
        let Parameter { name, plain, settings, .. } = self;
        let (text, span) = (name.unraw().to_string(), name.span());
        let start =
            quote_spanned!(span=> ::tilekiln_dsl::__private::Declaration::new(#text)#settings);
        match self.kind {
            Kind::Constant => quote!(),
            Kind::Scalar => quote_spanned!(span=> let #plain = #start.scalar();),
            Kind::Input => quote_spanned!(span=> let #plain = &#start.tensor(false);),
            Kind::Output => quote_spanned!(span=> let #plain = &mut #start.tensor(true);),
            Kind::Weights => quote_spanned!(span=> let #plain = &#start.weights();),
        }
    }
}
