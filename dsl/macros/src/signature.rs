//! Turns a `#[kernel]` function into one that returns a `Kernel`.
//!
//! After an error the function is still defined, so that its callers add no errors of their own.

use crate::parameter::{Kind, Parameter, is_constant, pairs};
use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, GenericParam, ItemFn, Lit, Meta, Result, ReturnType};

pub fn expand(mut function: ItemFn) -> TokenStream {
    let is_case = |a: &Attribute| a.path().is_ident("test_case") || a.path().is_ident("bench_case");
    let cases: Vec<_> = function.attrs.extract_if(.., |attribute| is_case(attribute)).collect();
    let (lints, body) = match construction(&function, &cases) {
        Ok(body) => (quote!(), body),
        Err(error) => {
            let error = error.into_compile_error();
            (quote!(#[allow(unused)]), quote!(#error ::core::unreachable!()))
        }
    };
    let ItemFn { attrs, vis, sig, .. } = function;
    let constants = sig.inputs.into_iter().filter(is_constant).map(|mut argument| {
        if let FnArg::Typed(typed) = &mut argument {
            typed.attrs.clear();
        }
        argument
    });
    let (name, generics, bounds) = (&sig.ident, &sig.generics, &sig.generics.where_clause);
    quote! {
        #(#attrs)* #lints
        #vis fn #name #generics(#(#constants),*) -> ::tilekiln_dsl::Kernel #bounds { #body }
    }
}

/// Every result, or every error.
fn all<T>(results: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut errors = Vec::new();
    let values = results.filter_map(|result| result.map_err(|e| errors.push(e)).ok()).collect();
    let combined = errors.into_iter().reduce(|mut first, next| {
        first.combine(next);
        first
    });
    combined.map_or(Ok(values), Err)
}

fn construction(function: &ItemFn, cases: &[Attribute]) -> Result<TokenStream> {
    let ItemFn { sig, block, .. } = function;
    if let ReturnType::Type(_, ty) = &sig.output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing: store to a `&mut Tensor`"));
    }
    if let Some(token) = &sig.asyncness {
        return Err(Error::new_spanned(token, "a kernel cannot be `async`"));
    }
    let parameters = all(sig.inputs.iter().map(Parameter::parse))?;
    let (scalars, cases) = (scalars(&parameters)?, all(cases.iter().map(case))?);
    let buffers = parameters.iter().filter(|p| p.kind != Kind::Scalar).map(Parameter::declaration);
    let constants = parameters.iter().filter(|p| p.kind == Kind::Constant).map(|p| &p.name);
    let generics = sig.generics.params.iter().filter_map(|generic| match generic {
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            Some(quote!(::tilekiln_dsl::__private::element_name::<#ident>()))
        }
        GenericParam::Const(syn::ConstParam { ident, .. }) => Some(quote!(#ident)),
        GenericParam::Lifetime(_) => None,
    });
    let (name, summary) = (sig.ident.unraw().to_string(), summary(&function.attrs));
    Ok(quote_spanned! {sig.ident.span()=>
        ::tilekiln_dsl::__private::rust_kernel(
            &[&#name #(, &#generics)* #(, &#constants)*],
            #summary,
            move || { #scalars #(#buffers)* #(#cases)* #block },
        )
    })
}

/// Declares the scalars in the order in which they are first written, as parameters or extents.
fn scalars(parameters: &[Parameter]) -> Result<TokenStream> {
    let (mut declarations, mut extents) = (TokenStream::new(), Vec::<Ident>::new());
    for parameter in parameters {
        if parameter.kind == Kind::Scalar {
            declarations.extend(parameter.declaration());
        }
        for name in parameter.extent_names() {
            match parameters.iter().find(|other| other.name == name).map(|other| other.kind) {
                Some(Kind::Input | Kind::Output | Kind::Weights) => {
                    let message = format!("`{name}` names both a buffer and an extent: rename one");
                    return Err(Error::new(name.span(), message));
                }
                None if !extents.contains(&name) => {
                    let text = name.unraw().to_string();
                    declarations.extend(quote_spanned! {name.span()=>
                        let #name: ::tilekiln_dsl::Tile<::tilekiln_dsl::I32> =
                            ::tilekiln_dsl::__private::Declaration::extent(#text).scalar();
                    });
                    extents.push(name);
                }
                _ => {}
            }
        }
    }
    Ok(declarations)
}

fn case(attribute: &Attribute) -> Result<TokenStream> {
    let function = attribute.path();
    let values = pairs(attribute)?.into_iter().map(|(name, value)| {
        let name = name.unraw().to_string();
        quote!((#name, ::core::convert::Into::<f64>::into(#value)))
    });
    Ok(quote_spanned!(function.span()=> ::tilekiln_dsl::__private::#function(&[#(#values),*]);))
}

/// The first paragraph of the doc comment, as one line.
fn summary(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let paragraph: Vec<_> = lines.take_while(|line| !line.trim().is_empty()).collect();
    paragraph.iter().flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each error of a one-line function: the text from its place on, and its message.
    fn errors(source: &str) -> Vec<(&str, String)> {
        let error = construction(&syn::parse_str(source).unwrap(), &[]).unwrap_err();
        error.into_iter().map(|e| (&source[e.span().start().column..], e.to_string())).collect()
    }

    #[test]
    fn errors_point_at_the_wrong_token() {
        for (source, place, message) in [
            ("fn k(x: &Tensor<F16>) {}", "x:", "needs its extents"),
            ("fn k(n: i32) {}", "i32", "`#[constant]`"),
            ("fn k(#[shape(4)] w: &mut Weights<F16>) {}", "&mut", "a kernel takes"),
            ("fn k(#[shap(n)] x: &Tensor<F16>) {}", "shap", "allowed: shape, planes, synthetic"),
            ("fn k(#[synthetic(men = 1)] x: &Tensor<F16>) {}", "men", "allowed: mean"),
            ("fn k(#[synthetic(maximum = 1)] x: &Tensor<U8>) {}", "maximum", "minimum = .."),
            ("fn k(#[intended(racy)] x: &mut Tensor<U8>) {}", "racy", "allowed: race"),
            ("fn k(#[tolerance(rms = 1)] x: &mut Tensor<F16>) {}", "tolerance", "max = .."),
            ("fn k(#[shape(x, 2)] x: &Tensor<F16>) {}", "x, 2", "both a buffer and an extent"),
            ("fn k((a, b): Tile<F32>) {}", "(a, b)", "a plain name"),
            ("fn k() -> Tile<F32> {}", "Tile", "returns nothing"),
        ] {
            let [(at, text)] = &errors(source)[..] else { panic!("{source}") };
            assert!(at.starts_with(place) && text.contains(message), "{source}: {at}: {text}");
        }
    }

    #[test]
    fn every_wrong_parameter_is_reported_and_the_function_stays() {
        let source = "pub fn k(#[constant] width: i32, a: u8, b: u8) {}";
        assert_eq!(errors(source).len(), 2);
        let output = expand(syn::parse_str(source).unwrap()).to_string();
        assert!(output.contains("pub fn k (width : i32) -> :: tilekiln_dsl :: Kernel"), "{output}");
    }
}
