//! A place of which a loop assigns a part cannot be borrowed throughout the body. So it is borrowed
//! for each call, macro and pattern that is given the whole of it.

use crate::places::{fixed_place, is_same, named_in};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Stmt, parse_quote};

/// Such places, each with the expression that borrows it.
pub struct Guards<'a>(pub Vec<(&'a Expr, TokenStream)>);

impl Guards<'_> {
    /// The borrows of those among `given`, if there are any.
    fn of<'a>(&self, given: impl IntoIterator<Item = &'a Expr>) -> Option<TokenStream> {
        let given: Vec<&Expr> = given.into_iter().filter_map(fixed_place).map(|it| it.1).collect();
        let guards = self.0.iter().filter(|(place, _)| given.iter().any(|it| is_same(it, place)));
        let guards: Vec<_> = guards.map(|(_, guard)| guard).collect();
        (!guards.is_empty()).then(|| quote!((#(#guards,)*)))
    }

    fn of_macro(&self, call: &syn::Macro) -> Option<TokenStream> {
        let roots = self.0.iter().filter_map(|(place, _)| Some(fixed_place(place)?.0.clone()));
        self.of(&named_in(call, &roots.collect::<Vec<_>>()))
    }
}

impl VisitMut for Guards<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        let held = Ident::new("frozen_by_run_time_loop", Span::mixed_site());
        for statement in std::mem::take(&mut block.stmts) {
            let guards = match &statement {
                Stmt::Local(local) => self.of(local.init.iter().map(|init| &*init.expr)),
                Stmt::Macro(call) if call.semi_token.is_some() => self.of_macro(&call.mac),
                _ => None,
            };
            let Some(guards) = guards else {
                block.stmts.push(statement);
                continue;
            };
            let release = parse_quote!(::tilekiln_dsl::__private::guarded(#held, ()););
            block.stmts.extend([parse_quote!(let #held = #guards;), statement, release]);
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        let guards = match &*expr {
            Expr::MethodCall(call) => self.of(call.args.iter().chain([&*call.receiver])),
            Expr::Call(call) => self.of(&call.args),
            Expr::Macro(call) => self.of_macro(&call.mac),
            Expr::Match(choice) => self.of([&*choice.expr]),
            Expr::If(branch) => match &*branch.cond {
                Expr::Let(binding) => self.of([&*binding.expr]),
                _ => None,
            },
            _ => None,
        };
        if let Some(guards) = guards {
            *expr = parse_quote!(::tilekiln_dsl::__private::guarded(#guards, #expr));
        }
    }

    /// A `match` or an `if` needs no semicolon, but the call that guards it does.
    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        let was_block = matches!(statement, Stmt::Expr(Expr::Match(_) | Expr::If(_), None));
        visit_mut::visit_stmt_mut(self, statement);
        if let (true, Stmt::Expr(call @ Expr::Call(_), None)) = (was_block, statement) {
            *call = parse_quote!({ #call });
        }
    }
}
