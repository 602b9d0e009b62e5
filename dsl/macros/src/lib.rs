//! The `#[kernel]` and `#[piece]` attributes of `tilekiln-dsl`, which documents them.

mod body;
mod guards;
mod parameter;
mod places;
mod signature;

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::ItemFn;

/// Turns a function into one that returns a `Kernel`.
///
/// The new function takes the `#[constant]` parameters and the type parameters, whose values are
/// added to the kernel's name. The other parameters become the kernel's arguments.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand("kernel", arguments, item, signature::expand)
}

/// Lets a function that kernels call use `for` over `range` and `tiles`, and names its tiles.
#[proc_macro_attribute]
pub fn piece(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand("piece", arguments, item, ToTokens::into_token_stream)
}

fn expand(
    name: &str,
    arguments: TokenStream,
    item: TokenStream,
    finish: fn(ItemFn) -> proc_macro2::TokenStream,
) -> TokenStream {
    let arguments = proc_macro2::TokenStream::from(arguments);
    let stray = (!arguments.is_empty()).then(|| {
        let message = format!("`#[{name}]` takes no arguments");
        syn::Error::new_spanned(arguments, message).into_compile_error()
    });
    let output = match syn::parse::<ItemFn>(item) {
        Ok(mut function) => {
            body::rewrite(&mut function);
            finish(function)
        }
        Err(error) => {
            let message = format!("`#[{name}]` goes on a function: {error}");
            syn::Error::new(error.span(), message).into_compile_error()
        }
    };
    quote!(#stray #output).into()
}
