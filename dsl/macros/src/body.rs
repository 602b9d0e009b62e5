//! Rewrites loops and `let` in a body. The user's tokens keep their spans, so rustc's errors and
//! `#[track_caller]` point into the user's code.

use crate::guards::Guards;
use crate::places::{Places, bindings, fixed_place};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, ExprForLoop, ExprWhile, FnArg, ItemFn, Pat, Stmt, parse_quote, parse_quote_spanned,
};

pub fn rewrite(function: &mut ItemFn) {
    let parameters = function.sig.inputs.iter().flat_map(|input| match input {
        FnArg::Receiver(receiver) => vec![Ident::new("self", receiver.self_token.span)],
        FnArg::Typed(typed) => bindings(&typed.pat),
    });
    let mut rewriter =
        Rewriter { variables: parameters.collect(), untyped: vec![], depth: 0, innermost: None };
    rewriter.visit_block_mut(&mut function.block);
}

struct Rewriter {
    /// Those in scope.
    variables: Vec<Ident>,
    /// The parameters of open closures whose types rustc may not know yet.
    untyped: Vec<Ident>,
    /// How many loops are open.
    depth: usize,
    /// The loop that a `break_if` here would leave.
    innermost: Option<Innermost>,
}

struct Innermost {
    state: Ident,
    assigned: Vec<Expr>,
    /// How many variables were in scope before it.
    outer_variables: usize,
}

impl Rewriter {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let (variables, untyped) = (self.variables.len(), self.untyped.len());
        visit(self);
        self.variables.truncate(variables);
        self.untyped.truncate(untyped);
    }

    fn rewritten_loop(&mut self, for_loop: &mut ExprForLoop) -> Expr {
        let Places { assigned, others, enclosing } = Places::of(for_loop, &self.variables);
        let [state, item, when] =
            [&format!("state_{}", self.depth), "item", &format!("when_{}", self.depth)]
                .map(|name| Ident::new(name, Span::mixed_site()));
        let place_of_range = for_loop.expr.span();
        let probe = |place: &Expr| {
            // rustc's error then points at the range as the cause of the borrow.
            let borrow = quote!(&#place).into_iter().map(|mut token| {
                token.set_span(token.span().located_at(place_of_range));
                token
            });
            let probe = quote!(::tilekiln_dsl::__private::Probe((#when, #(#borrow)*)));
            // An unknown type would be taken for one of the exceptions.
            let is_untyped = fixed_place(place).is_some_and(|it| self.untyped.contains(it.0));
            if is_untyped { quote!((&#probe)) } else { probe }
        };
        let probes: Vec<_> = others.iter().map(probe).collect();
        let guards = enclosing.iter().map(|place| (place, frozen(&[probe(place)]))).collect();
        self.visit_expr_mut(&mut for_loop.expr);
        let outer_variables = self.variables.len();
        let outer = self.innermost.replace(Innermost {
            state: state.clone(),
            assigned: assigned.clone(),
            outer_variables,
        });
        self.scoped(|this| {
            this.visit_pat_mut(&mut for_loop.pat);
            this.depth += 1;
            this.visit_block_mut(&mut for_loop.body);
            this.depth -= 1;
        });
        self.innermost = outer;
        Guards(guards).visit_block_mut(&mut for_loop.body);

        let ExprForLoop { attrs, label, pat, expr, body, .. } = for_loop;
        let start =
            quote_spanned!(place_of_range=> ::tilekiln_dsl::__private::IntoLoop::into_loop(#expr));
        let noted = noted(&assigned, &others, &probes);
        let (naming, frozen) = (naming(pat), frozen(&probes));
        let guards = Ident::new("_frozen_by_run_time_loop", Span::mixed_site());
        let frozen = (!probes.is_empty()).then(|| quote!(let #guards = #frozen;));
        // With the user's own braces here, rustc would call them unnecessary.
        let statements = &body.stmts;
        // As in Rust's own `for`, the `match` keeps the range's temporaries alive.
        parse_quote!(#(#attrs)* match #start {
            mut #state => {
                #[allow(unused_variables)]
                let #when = ::tilekiln_dsl::__private::Loop::when(&#state);
                #label while let Some(#item) =
                    ::tilekiln_dsl::__private::Loop::advance(&mut #state, #noted)
                {
                    #frozen
                    let #pat = #item;
                    #naming
                    { #(#statements)* }
                }
            }
        })
    }

    /// What a statement `break_if(condition);` of a loop becomes.
    fn exit(&self, statement: &Stmt) -> Option<Stmt> {
        let (Stmt::Expr(Expr::Call(call), _), Some(innermost)) = (statement, &self.innermost)
        else {
            return None;
        };
        let (Expr::Path(function), 1) = (&*call.func, call.args.len()) else { return None };
        function.path.segments.last().filter(|last| last.ident == "break_if")?;
        let Innermost { state, assigned, outer_variables } = innermost;
        let mut roots = assigned.iter().filter_map(fixed_place).map(|place| place.0);
        if let Some(name) = roots.find(|root| self.variables[*outer_variables..].contains(root)) {
            let message = format!(
                "the loop carries `{name}`, which another variable hides here: rename that"
            );
            let error = syn::Error::new_spanned(call, message).into_compile_error();
            return Some(parse_quote!(#error;));
        }
        let (condition, name) = (&call.args[0], Ident::new("condition", Span::mixed_site()));
        let noted = noted(assigned, &[], &[]);
        let exit = quote_spanned!(call.span()=> ::tilekiln_dsl::__private::Loop::exit(&mut #state, #name, #noted));
        Some(parse_quote!({ let _ = #function; let #name = #condition; #exit; }))
    }
}

impl VisitMut for Rewriter {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}

    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        self.variables.extend(bindings(pattern));
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        self.visit_pat_mut(&mut local.pat);
    }

    fn visit_expr_let_mut(&mut self, binding: &mut syn::ExprLet) {
        self.visit_expr_mut(&mut binding.expr);
        self.visit_pat_mut(&mut binding.pat);
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        visit_mut::visit_stmt_mut(self, statement);
        if let Some(exit) = self.exit(statement) {
            *statement = exit;
        }
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| visit_mut::visit_arm_mut(this, arm));
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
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
        match expr {
            Expr::ForLoop(for_loop) => *expr = self.rewritten_loop(for_loop),
            Expr::While(written) if let Some(mut for_loop) = run_time_while(written) => {
                *expr = self.rewritten_loop(&mut for_loop)
            }
            Expr::Closure(closure) => self.scoped(|this| {
                let outer = this.innermost.take();
                let untyped = closure.inputs.iter().filter(|input| !matches!(input, Pat::Type(_)));
                this.untyped.extend(untyped.flat_map(bindings));
                visit_mut::visit_expr_closure_mut(this, closure);
                this.innermost = outer;
            }),
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, other)| self.visit_expr_mut(other));
            }
            Expr::While(_) | Expr::Loop(_) => self.scoped(|this| {
                let outer = this.innermost.take();
                visit_mut::visit_expr_mut(this, expr);
                this.innermost = outer;
            }),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// `while condition.holds()` as a `for`.
fn run_time_while(ExprWhile { attrs, label, cond, body, .. }: &ExprWhile) -> Option<ExprForLoop> {
    let Expr::MethodCall(call) = &**cond else { return None };
    let (condition, statements) = (&call.receiver, &body.stmts);
    (call.method == "holds" && call.args.is_empty()).then(|| {
        parse_quote_spanned!(cond.span()=> #(#attrs)* #label for _ in ::tilekiln_dsl::forever() {
            ::tilekiln_dsl::break_if(!#condition);
            #(#statements)*
        })
    })
}

/// The `Variables` of a loop that assigns some places, and has these probes of others.
fn noted(assigned: &[Expr], others: &[Expr], probes: &[TokenStream]) -> TokenStream {
    let variables = Ident::new("variables", Span::mixed_site());
    let name = |place: &Expr| place.to_token_stream().to_string().replace(' ', "");
    let (names, other_names) = (assigned.iter().map(name), others.iter().map(name));
    quote!({
        #[allow(unused_imports)]
        use ::tilekiln_dsl::__private::{BuildTime as _, Carried as _, Frozen as _, Watched as _};
        #[allow(unused_mut)]
        let mut #variables = ::tilekiln_dsl::__private::Variables::default();
        #(::tilekiln_dsl::__private::Probe(&mut #assigned).note(#names, &mut #variables);)*
        #(#probes.watch(#other_names, &mut #variables);)*
        #variables
    })
}

/// The borrows that keep a run-time loop from changing what these probes point to.
fn frozen(probes: &[TokenStream]) -> TokenStream {
    quote!({
        #[allow(unused_imports)]
        use ::tilekiln_dsl::__private::{Frozen as _, Watched as _};
        (#(#probes.freeze(),)*)
    })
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
