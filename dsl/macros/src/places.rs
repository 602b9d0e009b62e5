//! Finds what a loop's body does with the variables outside it.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, ExprForLoop, Pat, Token, parse_quote};

/// The variables that a pattern binds. A bare name in upper case is a constant or a variant.
pub fn bindings(pattern: &Pat) -> Vec<Ident> {
    struct Bindings(Vec<Ident>);
    impl Visit<'_> for Bindings {
        fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
            let is_plain = pattern.mutability.is_none() && pattern.by_ref.is_none();
            if !is_plain || !pattern.ident.to_string().starts_with(char::is_uppercase) {
                self.0.push(pattern.ident.clone());
            }
            visit::visit_pat_ident(self, pattern);
        }
    }
    let mut found = Bindings(Vec::new());
    found.visit_pat(pattern);
    found.0
}

/// The places outside a loop that its body names.
pub struct Places {
    /// Those that it assigns or borrows mutably. None is part of another.
    pub assigned: Vec<Expr>,
    /// Those that have nothing to do with an assigned one.
    pub others: Vec<Expr>,
    /// Those of which an assigned one is a part.
    pub enclosing: Vec<Expr>,
}

impl Places {
    /// `outer` are the variables in scope at the loop.
    pub fn of(for_loop: &ExprForLoop, outer: &[Ident]) -> Places {
        let mut finder = Finder::new(outer);
        finder.visit_loop_body(for_loop);
        let Finder { assigned, mut named, .. } = finder;
        named.retain(|place| !assigned.iter().any(|whole| contains(whole, place)));
        let encloses = |place: &Expr| assigned.iter().any(|part| contains(place, part));
        let (enclosing, others) = named.into_iter().partition(encloses);
        Places { assigned, others, enclosing }
    }
}

struct Finder<'a> {
    outer: &'a [Ident],
    /// The variables in scope that the loop itself declares.
    inner: Vec<Ident>,
    assigned: Vec<Expr>,
    named: Vec<Expr>,
    /// There, what looks like an assignment may be a named argument.
    in_macro: bool,
}

impl<'a> Finder<'a> {
    fn new(outer: &'a [Ident]) -> Self {
        Finder { outer, inner: vec![], assigned: vec![], named: vec![], in_macro: false }
    }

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

    fn assign(&mut self, target: &Expr) {
        match target {
            _ if self.in_macro => {}
            Expr::Tuple(tuple) => tuple.elems.iter().for_each(|part| self.assign(part)),
            Expr::Array(array) => array.elems.iter().for_each(|part| self.assign(part)),
            _ => {
                let Some((root, place, _)) = fixed_place(target) else { return };
                let known = self.assigned.iter().any(|whole| contains(whole, place));
                if !known && !self.inner.contains(root) {
                    self.assigned.retain(|part| !contains(place, part));
                    self.assigned.push(place.clone());
                }
            }
        }
    }

    fn name(&mut self, root: &Ident, place: &Expr) {
        let is_outer = self.outer.contains(root) && !self.inner.contains(root);
        if is_outer && !self.named.iter().any(|known| is_same(known, place)) {
            self.named.push(place.clone());
        }
    }

    /// Takes every name that follows no dot for a variable's, with the fields that follow it.
    fn visit_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let is_dot = |at: usize| tokens.get(at).is_some_and(|token| token.to_string() == ".");
        for (at, token) in tokens.iter().enumerate() {
            let is_member = at > 0 && is_dot(at - 1) && !(at > 1 && is_dot(at - 2));
            match token {
                TokenTree::Group(group) => self.visit_tokens(group.stream()),
                TokenTree::Ident(root) if !is_member && self.outer.contains(root) => {
                    let (mut place, mut next): (Expr, _) = (parse_quote!(#root), at + 1);
                    while let (true, Some(TokenTree::Ident(field))) =
                        (is_dot(next), tokens.get(next + 1))
                        && !tokens
                            .get(next + 2)
                            .is_some_and(|it| it.to_string().starts_with(['(', ':']))
                    {
                        (place, next) = (parse_quote!(#place.#field), next + 2);
                    }
                    self.name(root, &place);
                }
                _ => {}
            }
        }
    }
}

/// Those of a macro such as `assert!` or `vec!`.
fn arguments(input: ParseStream<'_>) -> syn::Result<Vec<Expr>> {
    let mut arguments = Vec::new();
    while !input.is_empty() {
        arguments.push(input.parse()?);
        if !input.is_empty() && input.parse::<Option<Token![;]>>()?.is_none() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(arguments)
}

/// The places, of these variables, that a macro's call names.
pub fn named_in(call: &syn::Macro, outer: &[Ident]) -> Vec<Expr> {
    let mut finder = Finder::new(outer);
    finder.visit_macro(call);
    finder.named
}

/// The variable of a place, the part of the place before any index, and whether that is all of it.
pub fn fixed_place(expr: &Expr) -> Option<(&Ident, &Expr, bool)> {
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

pub fn is_same(a: &Expr, b: &Expr) -> bool {
    a.to_token_stream().to_string() == b.to_token_stream().to_string()
}

fn contains(whole: &Expr, part: &Expr) -> bool {
    is_same(whole, part) || base(part).is_some_and(|base| contains(whole, base))
}

impl Visit<'_> for Finder<'_> {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_pat(&mut self, pattern: &Pat) {
        self.inner.extend(bindings(pattern));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_expr_let(&mut self, binding: &syn::ExprLet) {
        self.visit_expr(&binding.expr);
        self.visit_pat(&binding.pat);
    }

    fn visit_block(&mut self, block: &Block) {
        self.scoped(|this| visit::visit_block(this, block));
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|this| visit::visit_arm(this, arm));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let outer = std::mem::replace(&mut self.in_macro, true);
        match call.parse_body_with(arguments) {
            Ok(arguments) => arguments.iter().for_each(|argument| self.visit_expr(argument)),
            Err(_) => self.visit_tokens(call.tokens.clone()),
        }
        self.in_macro = outer;
    }

    fn visit_expr(&mut self, expr: &Expr) {
        use BinOp::*;
        if let Some((root, place, true)) = fixed_place(expr) {
            return self.name(root, place);
        }
        match expr {
            Expr::Assign(assign) => self.assign(&assign.left),
            Expr::Reference(reference) if reference.mutability.is_some() => {
                self.assign(&reference.expr);
            }
            Expr::Binary(syn::ExprBinary {
                op:
                    AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_)
                    | BitAndAssign(_) | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_),
                left,
                ..
            }) => self.assign(left),
            Expr::ForLoop(for_loop) => {
                self.visit_expr(&for_loop.expr);
                return self.visit_loop_body(for_loop);
            }
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr(&branch.cond);
                    this.visit_block(&branch.then_branch);
                });
                return branch.else_branch.iter().for_each(|(_, other)| self.visit_expr(other));
            }
            Expr::Closure(_) | Expr::While(_) => {
                return self.scoped(|this| visit::visit_expr(this, expr));
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
