//! Rewrites `for` and `let` in a body. The user's tokens keep their spans, so rustc's errors and
//! `#[track_caller]` point into the user's code.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, ExprForLoop, Pat, Stmt, parse_quote};

pub fn rewrite(block: &mut Block) {
    Rewriter.visit_block_mut(block);
}

struct Rewriter;

impl VisitMut for Rewriter {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        for statement in std::mem::take(&mut block.stmts) {
            let naming = match &statement {
                Stmt::Local(local) if local.init.is_some() && local.attrs.is_empty() => {
                    naming(&local.pat)
                }
                _ => None,
            };
            block.stmts.extend([statement].into_iter().chain(naming));
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let Expr::ForLoop(for_loop) = expr else { return visit_mut::visit_expr_mut(self, expr) };
        let mut assigned = Assigned::default();
        assigned.visit_loop_body(for_loop);
        visit_mut::visit_expr_for_loop_mut(self, for_loop);
        *expr = rewritten_loop(for_loop, &assigned);
    }
}

/// The statement that names the tiles that `pattern` binds.
fn naming(pattern: &Pat) -> Option<Stmt> {
    let variables = bindings(pattern);
    let names = variables.iter().map(|variable| variable.unraw().to_string());
    (!variables.is_empty()).then(|| {
        parse_quote!({
            #[allow(unused_imports)]
            use ::tilekiln_dsl::__private::{Named as _, Unnamed as _};
            #(::tilekiln_dsl::__private::Probe(&#variables).name(#names);)*
        })
    })
}

fn rewritten_loop(for_loop: &ExprForLoop, Assigned { places, steps, .. }: &Assigned) -> Expr {
    let ExprForLoop { attrs, label, pat, expr, body, .. } = for_loop;
    let [state, variables] =
        ["state", "variables"].map(|name| Ident::new(name, Span::mixed_site()));
    let start = quote_spanned!(expr.span()=> ::tilekiln_dsl::__private::IntoLoop::into_loop(#expr));
    let names = places.iter().map(|place| place.to_token_stream().to_string().replace(' ', ""));
    let naming = naming(pat);
    let warnings = steps.iter().map(|&span| Ident::new("steps_once", span));
    let noted: TokenStream = quote!({
        #[allow(unused_imports)]
        use ::tilekiln_dsl::__private::{BuildTime as _, Carried as _};
        #[allow(unused_mut)]
        let mut #variables = ::tilekiln_dsl::__private::Variables::default();
        #(::tilekiln_dsl::__private::Probe(&mut #places).note(#names, &mut #variables);)*
        #variables
    });
    // With the user's own braces here, rustc would call them unnecessary.
    let statements = &body.stmts;
    // As in Rust's own `for`, the `match` keeps the range's temporaries alive.
    parse_quote!(#(#attrs)* match #start {
        mut #state => {
            #(#state.#warnings();)*
            #label while let Some(#pat) =
                ::tilekiln_dsl::__private::Loop::advance(&mut #state, #noted)
            {
                #naming
                { #(#statements)* }
            }
        }
    })
}

/// The variables that a pattern binds. A name in upper case is a constant or a variant.
fn bindings(pattern: &Pat) -> Vec<Ident> {
    struct Bindings(Vec<Ident>);
    impl Visit<'_> for Bindings {
        fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
            if !pattern.ident.to_string().starts_with(char::is_uppercase) {
                self.0.push(pattern.ident.clone());
            }
            visit::visit_pat_ident(self, pattern);
        }
    }
    let mut found = Bindings(Vec::new());
    found.visit_pat(pattern);
    found.0
}

/// Finds the places outside a loop that its body assigns or borrows mutably.
#[derive(Default)]
struct Assigned {
    /// The variables in scope that the loop itself declares.
    inner: Vec<Ident>,
    /// None of these is part of another.
    places: Vec<Expr>,
    /// Where one of the [`STEPS`] is called on an outer variable.
    steps: Vec<Span>,
}

/// Methods that change an iterator or a collection. A macro cannot see which others do.
const STEPS: [&str; 11] = [
    "next",
    "next_back",
    "nth",
    "pop",
    "pop_back",
    "pop_front",
    "push",
    "push_back",
    "push_front",
    "insert",
    "remove",
];

impl Assigned {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.inner.len();
        visit(self);
        self.inner.truncate(outer);
    }

    fn visit_loop_body(&mut self, for_loop: &ExprForLoop) {
        self.scoped(|this| {
            this.visit_pat(&for_loop.pat);
            this.visit_block(&for_loop.body);
        });
    }

    fn note(&mut self, target: &Expr) {
        match target {
            Expr::Tuple(tuple) => tuple.elems.iter().for_each(|part| self.note(part)),
            Expr::Array(array) => array.elems.iter().for_each(|part| self.note(part)),
            _ => {
                let Some((root, place, _)) = fixed_place(target) else { return };
                let known = self.places.iter().any(|whole| contains(whole, place));
                if !known && !self.inner.contains(root) {
                    self.places.retain(|part| !contains(place, part));
                    self.places.push(place.clone());
                }
            }
        }
    }
}

/// The variable of a place, the part of the place before any index, and whether that is all of it.
fn fixed_place(expr: &Expr) -> Option<(&Ident, &Expr, bool)> {
    let (root, place, whole) = match expr {
        Expr::Path(path) => return Some((path.path.get_ident()?, expr, true)),
        _ => fixed_place(base(expr)?)?,
    };
    let whole = whole && !matches!(expr, Expr::Index(_));
    Some((root, if whole { expr } else { place }, whole))
}

fn base(place: &Expr) -> Option<&Expr> {
    match place {
        Expr::Field(field) => Some(&field.base),
        Expr::Index(index) => Some(&index.expr),
        Expr::Paren(inner) => Some(&inner.expr),
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => Some(expr),
        _ => None,
    }
}

fn contains(whole: &Expr, part: &Expr) -> bool {
    whole.to_token_stream().to_string() == part.to_token_stream().to_string()
        || base(part).is_some_and(|base| contains(whole, base))
}

impl Visit<'_> for Assigned {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_pat(&mut self, pattern: &Pat) {
        self.inner.extend(bindings(pattern));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_block(&mut self, block: &Block) {
        self.scoped(|this| visit::visit_block(this, block));
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|this| visit::visit_arm(this, arm));
    }

    fn visit_expr(&mut self, expr: &Expr) {
        use BinOp::*;
        match expr {
            Expr::Assign(assign) => self.note(&assign.left),
            Expr::Reference(reference) if reference.mutability.is_some() => {
                self.note(&reference.expr);
            }
            Expr::Binary(syn::ExprBinary {
                op:
                    AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_)
                    | BitAndAssign(_) | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_),
                left,
                ..
            }) => self.note(left),
            Expr::MethodCall(call) if STEPS.iter().any(|step| call.method == step) => {
                let root = fixed_place(&call.receiver).map(|(root, ..)| root);
                if root.is_some_and(|root| !self.inner.contains(root)) {
                    self.steps.push(call.method.span());
                }
            }
            Expr::ForLoop(for_loop) => {
                self.visit_expr(&for_loop.expr);
                return self.visit_loop_body(for_loop);
            }
            Expr::Closure(_) | Expr::If(_) | Expr::While(_) => {
                return self.scoped(|this| visit::visit_expr(this, expr));
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
