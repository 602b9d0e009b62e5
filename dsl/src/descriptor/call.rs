//! Matches a call's arguments, and the descriptor's defaults, to an operation's parameters.

use super::added::Added;
use super::datum::Datum;
use super::document::{Entry, choose, every, refuse_at, unknown};
use super::operations::OPERATIONS;
use super::scope::Scope;
use super::syntax::{Argument, Form, Term};
use crate::context::{self, refuse};
use tilekiln_ir::Location;

const ITEMS_IN_A_STEP: usize = 8;

/// A call in progress. An operation evaluates its arguments by name, as it needs them.
pub struct Call<'a, 'b> {
    pub scope: &'a mut Scope<'b>,
    operation: Callee<'b>,
    /// One for each parameter.
    terms: Vec<Option<Term>>,
}

/// An operation, whether it is built in or added.
#[derive(Clone, Copy)]
struct Callee<'a> {
    name: &'static str,
    parameters: &'a [&'static str],
    run: &'a dyn Fn(&mut Call<'_, '_>) -> Option<Datum>,
}

/// A user's operation hides a built-in one, so that no later release changes what it means.
fn all(added: &[Added]) -> impl Iterator<Item = Callee<'_>> {
    let added = added.iter().rev();
    let added = added.map(|o| Callee { name: o.name, parameters: &o.parameters, run: &*o.run });
    let own =
        OPERATIONS.iter().map(|o| Callee { name: o.name, parameters: o.parameters, run: &o.run });
    added.chain(own)
}

/// The name of an operation, if there is one.
pub fn named(added: &[Added], name: &str) -> Option<&'static str> {
    all(added).map(|operation| operation.name).find(|own| *own == name)
}

/// Help for a name in a parameter, which may have been meant as an operation.
pub fn nearest(added: &[Added], name: &str) -> Option<String> {
    let names = Vec::from_iter(all(added).map(|operation| operation.name.to_owned()));
    crate::suggest::nearest(name, &names).map(|it| format!("did you mean the operation `{it}`?"))
}

fn find<'a>(added: &'a [Added], name: &str, place: &Location) -> Option<Callee<'a>> {
    let found = all(added).find(|operation| operation.name == name);
    found.or_else(|| unknown(place, "operation", name, all(added).map(|operation| operation.name)))
}

/// Checks the names in one table of `defaults`, whether or not its operation is called.
pub fn check_defaults(added: &[Added], Entry { key, place, node }: &Entry) -> Option<()> {
    node.with_keys(find(added, key, place)?.parameters).map(drop)
}

pub fn call(
    scope: &mut Scope<'_>,
    name: &str,
    arguments: &[Argument],
    place: &Location,
) -> Option<Datum> {
    let stands_for = named(scope.added, name).is_none().then(|| scope.parameter(name, place));
    let name = match stands_for.flatten() {
        Some(Some(Datum::Operation(name))) => name,
        Some(other) => return other?.wrong("an operation"),
        None => name,
    };
    let operation = find(scope.added, name, place)?;
    scope.called.insert(operation.name);
    let parameters = operation.parameters;
    let mut terms = vec![None; parameters.len()];
    every(arguments.iter().enumerate().map(|(position, Argument { label, term })| {
        let at = match label {
            Some((label, place)) => (parameters.iter().position(|name| name == label))
                .or_else(|| unknown(place, &format!("operand of `{name}`:"), label, parameters))?,
            None => position,
        };
        let found = match terms.get_mut(at).map(|slot| slot.replace(term.clone())) {
            Some(None) => return Some(()),
            Some(Some(_)) => format!("`{name}` was given `{}` twice", parameters[at]),
            None => format!("`{name}` was given too many operands"),
        };
        refuse_at(&term.place, found, operation.usage())
    }))?;
    let defaults = scope.root.get("defaults").and_then(|defaults| defaults.get(name));
    for (slot, parameter) in terms.iter_mut().zip(parameters) {
        if let (None, Some(default)) = (&slot, defaults.and_then(|all| all.get(parameter))) {
            *slot = Some(scope.term(default)?);
        }
    }
    (operation.run)(&mut Call { scope, operation, terms })
}

impl Callee<'_> {
    fn usage(&self) -> String {
        let (name, parameters) = (self.name, self.parameters.join(", "));
        format!("it is `{name}({parameters})`; an epilogue gives the first, unless `it` is written")
    }
}

impl Call<'_, '_> {
    pub fn name(&self) -> &'static str {
        self.operation.name
    }

    fn given(&self, parameter: &str) -> Option<Term> {
        let position = self.operation.parameters.iter().position(|name| *name == parameter);
        self.terms[position?].clone()
    }

    pub fn term(&self, parameter: &str) -> Option<Term> {
        let missing = || format!("`{}` was given no `{parameter}`", self.name());
        self.given(parameter).or_else(|| refuse(missing(), self.operation.usage()))
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.given(parameter).is_some()
    }

    /// An argument, converted at its own place.
    pub fn get<T>(
        &mut self,
        parameter: &str,
        convert: impl FnOnce(&Datum) -> Option<T>,
    ) -> Option<T> {
        let term = self.term(parameter)?;
        let datum = self.scope.evaluate(&term)?;
        // One name can stand for a long list, and an operation works on each item.
        if let Datum::List(items, _) = &datum {
            self.scope.steps(items.len() / ITEMS_IN_A_STEP, &term.place)?;
        }
        context::at(&term.place, || convert(&datum))
    }

    /// As `get`, for an argument that may be left out.
    pub fn get_or<T>(
        &mut self,
        parameter: &str,
        default: T,
        convert: impl FnOnce(&Datum) -> Option<T>,
    ) -> Option<T> {
        if self.has(parameter) { self.get(parameter, convert) } else { Some(default) }
    }

    /// Several arguments, each converted alike.
    pub fn each<T, const N: usize>(
        &mut self,
        parameters: [&str; N],
        convert: impl Fn(&Datum) -> Option<T>,
    ) -> Option<[T; N]> {
        every(parameters.map(|parameter| self.get(parameter, &convert)))?.try_into().ok()
    }

    /// Several arguments as they are.
    pub fn data<const N: usize>(&mut self, parameters: [&str; N]) -> Option<[Datum; N]> {
        self.each(parameters, |datum| Some(datum.clone()))
    }

    /// An argument that is one of a few bare words.
    pub fn word<T: Copy>(
        &self,
        parameter: &str,
        default: Option<T>,
        choices: &[(&str, T)],
    ) -> Option<T> {
        if default.is_some() && !self.has(parameter) {
            return default;
        }
        let term = self.term(parameter)?;
        let Form::Name(word) = &*term.form else {
            let allowed = crate::suggest::choices("", choices.iter().map(|choice| choice.0));
            return refuse_at(&term.place, format!("`{parameter}` is not a bare word"), allowed);
        };
        choose(&term.place, &format!("`{parameter}`:"), word, choices)
    }
}
