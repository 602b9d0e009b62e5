//! The expressions inside a descriptor's strings. Operators bind as Rust's do.
//!
//! A term's place is exact unless a backslash escape comes before it in its string.

use super::document::{Content, Node, advanced, check_range, every, refuse_at};
use std::rc::Rc;
use tilekiln_ir::Location;

const MOST_TOKENS: usize = 1000;
const DEEPEST_NESTING: u32 = 48;

/// The binary operators, from the loosest to the tightest.
const OPERATORS: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<=", ">=", "<", ">"],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PUNCTUATION: [&str; 8] = ["..", "(", ")", "[", "]", ",", "=", "!"];

#[derive(Clone, Debug)]
pub struct Term {
    pub place: Location,
    pub form: Rc<Form>,
}

#[derive(Debug)]
pub enum Form {
    Number(f64),
    Truth(bool),
    Name(String),
    List(Vec<Term>),
    Unary(&'static str, Term),
    Binary(&'static str, Term, Term),
    Range(Option<Term>, Option<Term>),
    Index(Term, Vec<Term>),
    Call(String, Vec<Argument>),
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// The parameter's name and its place, if it is written.
    pub label: Option<(String, Location)>,
    pub term: Term,
}

impl Term {
    pub fn new(place: &Location, form: Form) -> Term {
        Term { place: place.clone(), form: Rc::new(form) }
    }

    /// A TOML value as an expression: a string is parsed, and the rest stand for themselves.
    pub fn of(node: &Node) -> Option<Term> {
        let form = match &node.content {
            Content::Number(number) => Form::Number(*number),
            Content::Truth(truth) => Form::Truth(*truth),
            Content::List(items) => Form::List(every(items.iter().map(Term::of))?),
            Content::Table(_) => return node.wrong("a number, or an expression in a string,"),
            Content::Text(text) => {
                let mut parser = Parser { tokens: tokens(text, &node.place)?, next: 0, depth: 0 };
                let term = parser.expression()?;
                let ended = parser.peek().0 == Token::End;
                return if ended {
                    Some(term)
                } else {
                    parser.unexpected("an operator or the end")
                };
            }
        };
        Some(Term::new(&node.place, form))
    }

    pub fn mentions(&self, name: &str) -> bool {
        let mentions = |term: &Term| term.mentions(name);
        match &*self.form {
            Form::Number(_) | Form::Truth(_) => false,
            Form::Name(other) => other == name,
            Form::List(items) => items.iter().any(mentions),
            Form::Unary(_, a) => mentions(a),
            Form::Binary(_, a, b) => mentions(a) || mentions(b),
            Form::Range(start, end) => start.iter().chain(end).any(mentions),
            Form::Index(base, indices) => mentions(base) || indices.iter().any(mentions),
            Form::Call(_, arguments) => arguments.iter().any(|argument| mentions(&argument.term)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token<'a> {
    Number(f64),
    Name(&'a str),
    Sign(&'static str),
    End,
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The length of the number that starts `text`, with any letters stuck to it.
fn number_length(text: &str) -> usize {
    let mut length = word_length(text);
    if text[length..].starts_with('.') && !text[length..].starts_with("..") {
        length += 1 + word_length(&text[length + 1..]);
    }
    let exponent = text[..length].ends_with(['e', 'E']) && !text.starts_with("0x");
    if exponent && text[length..].starts_with(['+', '-']) {
        length += 1 + word_length(&text[length + 1..]);
    }
    length
}

fn token<'a>(text: &'a str, first: char, place: &Location) -> Option<(Token<'a>, usize)> {
    if first.is_ascii_digit() {
        let written = &text[..number_length(text)];
        let digits = written.replace('_', "");
        let number = match digits.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok().map(f64::from),
            None => digits.parse().ok(),
        };
        let Some(number) = number else {
            let allowed = "numbers look like 12, 0.5, 1e-3 and 0x7fe0";
            return refuse_at(place, format!("`{written}` is not a number"), allowed);
        };
        check_range(written, number, place)?;
        return Some((Token::Number(number), written.len()));
    }
    if let mut length @ 1.. = word_length(text) {
        // A plan's tensors have dotted names.
        while let Some(more @ 1..) = text[length..].strip_prefix('.').map(word_length) {
            length += 1 + more;
        }
        return Some((Token::Name(&text[..length]), length));
    }
    let signs = OPERATORS.into_iter().flatten().chain(&PUNCTUATION);
    match signs.clone().filter(|sign| text.starts_with(**sign)).max_by_key(|sign| sign.len()) {
        Some(sign) => Some((Token::Sign(sign), sign.len())),
        None => {
            let signs = signs.copied().collect::<Vec<_>>().join(" ");
            let found = format!("an expression cannot hold {first:?}");
            refuse_at(place, found, format!("allowed: names, numbers and {signs}"))
        }
    }
}

fn tokens<'a>(mut text: &'a str, start: &Location) -> Option<Vec<(Token<'a>, Location)>> {
    let (mut tokens, mut place) = (Vec::new(), start.clone());
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        if !first.is_whitespace() {
            let found = token(text, first, &place)?;
            tokens.push((found.0, place.clone()));
            length = found.1;
        }
        if tokens.len() > MOST_TOKENS {
            let allowed = format!("the limit is {MOST_TOKENS} tokens: name some of its parts");
            return refuse_at(start, "this expression is too long", allowed);
        }
        [place.line, place.column] =
            text[..length].chars().fold([place.line, place.column], advanced);
        text = &text[length..];
    }
    tokens.push((Token::End, place));
    Some(tokens)
}

struct Parser<'a> {
    /// The last is `End`, which is never passed.
    tokens: Vec<(Token<'a>, Location)>,
    next: usize,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> (Token<'a>, Location) {
        self.tokens[self.next].clone()
    }

    fn take(&mut self, signs: &[&'static str]) -> Option<(&'static str, Location)> {
        let (Token::Sign(sign), place) = self.peek() else { return None };
        signs.contains(&sign).then(|| {
            self.next += 1;
            (sign, place)
        })
    }

    fn unexpected<T>(&self, wanted: &str) -> Option<T> {
        let (token, place) = self.peek();
        let found = match token {
            Token::Number(number) => format!("unexpected `{number}`"),
            Token::Name(text) | Token::Sign(text) => format!("unexpected `{text}`"),
            Token::End => "the expression ends too soon".to_owned(),
        };
        refuse_at(&place, found, format!("expected {wanted}"))
    }

    fn expression(&mut self) -> Option<Term> {
        let place = self.peek().1;
        let mut start = None;
        if self.take(&[".."]).is_none() {
            start = Some(self.binary(0)?);
            if self.take(&[".."]).is_none() {
                return start;
            }
        }
        let open = matches!(self.peek().0, Token::End | Token::Sign("," | "]" | ")"));
        let end = if open { None } else { Some(self.binary(0)?) };
        Some(Term::new(&place, Form::Range(start, end)))
    }

    fn binary(&mut self, level: usize) -> Option<Term> {
        let Some(signs) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some((sign, place)) = self.take(signs) {
            left = Term::new(&place, Form::Binary(sign, left, self.binary(level + 1)?));
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Term> {
        if self.depth == DEEPEST_NESTING {
            let allowed = format!("the limit is {DEEPEST_NESTING} levels: name some of its parts");
            return refuse_at(&self.peek().1, "this expression is nested too deeply", allowed);
        }
        self.depth += 1;
        let mut term = match self.take(&["-", "!"]) {
            Some((sign, place)) => Term::new(&place, Form::Unary(sign, self.unary()?)),
            None => self.atom()?,
        };
        while self.take(&["["]).is_some() {
            let place = term.place.clone();
            term = Term::new(&place, Form::Index(term, self.sequence("]", Self::expression)?));
        }
        self.depth -= 1;
        Some(term)
    }

    fn atom(&mut self) -> Option<Term> {
        let (token, place) = self.peek();
        if !matches!(token, Token::Number(_) | Token::Name(_) | Token::Sign("(" | "[")) {
            return self.unexpected("a number, a name, `(` or `[`");
        }
        self.next += 1;
        let form = match token {
            Token::Number(number) => Form::Number(number),
            Token::Name(name @ ("true" | "false")) => Form::Truth(name == "true"),
            Token::Name(name) => match self.take(&["("]) {
                Some(_) => Form::Call(name.to_owned(), self.sequence(")", Self::argument)?),
                None => Form::Name(name.to_owned()),
            },
            Token::Sign("[") => Form::List(self.sequence("]", Self::expression)?),
            Token::Sign(_) | Token::End => {
                let inner = self.expression()?;
                return self.take(&[")"]).map(|_| inner).or_else(|| self.unexpected("`)`"));
            }
        };
        Some(Term::new(&place, form))
    }

    fn argument(&mut self) -> Option<Argument> {
        let mut label = None;
        if let [(Token::Name(name), place), (Token::Sign("="), _), ..] = &self.tokens[self.next..] {
            label = Some(((*name).to_owned(), place.clone()));
            self.next += 2;
        }
        Some(Argument { label, term: self.expression()? })
    }

    fn sequence<T>(
        &mut self,
        closing: &'static str,
        item: fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.take(&[closing]).is_none() {
            items.push(item(self)?);
            if self.take(&[","]).is_none() && self.peek().0 != Token::Sign(closing) {
                return self.unexpected(&format!("`,` or `{closing}`"));
            }
        }
        Some(items)
    }
}
