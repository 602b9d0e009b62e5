//! Reads the text form one token at a time, and knows the line and column of each.
//!
//! A token is a word (a name, a label or a number) or any other single character.

use crate::storage::Axis;
use crate::{Diagnostic, Element, Location};
use std::str::FromStr;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// Always at the start of a token, or at the end of the text.
#[derive(Clone)]
pub struct Cursor<'a> {
    rest: &'a str,
    pub location: Location,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Cursor { rest: text, location: Location::new("<tile IR>", 1, 1) };
        cursor.advance(0);
        cursor
    }

    /// Passes so many bytes, and the spaces and comments after them.
    fn advance(&mut self, bytes: usize) {
        let mut rest = self.rest[bytes..].trim_start();
        while rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
        }
        let Location { line, column, .. } = &mut self.location;
        for character in self.rest[..self.rest.len() - rest.len()].chars() {
            (*line, *column) = match character {
                '\n' => (line.saturating_add(1), 1),
                _ => (*line, column.saturating_add(1)),
            };
        }
        self.rest = rest;
    }

    /// The next token, which is empty at the end.
    pub fn peek(&self) -> &'a str {
        let is_number = self.rest.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        let mut previous = None;
        let end = self.rest.find(|c: char| {
            let is_sign = c == '-' && is_number && matches!(previous, None | Some('e'));
            previous = Some(c);
            !(c.is_ascii_alphanumeric() || "_.~".contains(c) || is_sign)
        });
        let first = self.rest.chars().next().map_or(0, char::len_utf8);
        &self.rest[..end.unwrap_or(self.rest.len()).max(first)]
    }

    /// Passes the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        self.take(|next| (next == token).then_some(())).is_some()
    }

    /// Passes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let token = self.peek();
        read(token).inspect(|_| self.advance(token.len()))
    }

    /// As [`Cursor::take`], but anything else is an error that asks for `wanted`.
    pub fn read<T>(&mut self, wanted: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.take(read).ok_or_else(|| self.unexpected(wanted))
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        self.error(match self.peek() {
            "" => format!("expected {wanted}, but the text ends"),
            token => format!("expected {wanted}, but found `{token}`"),
        })
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(&self.location)
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let starts_word = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
        self.read("a name", |token| token.starts_with(starts_word).then_some(token))
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let wanted = format!("a number that fits {}", std::any::type_name::<T>());
        self.read(&wanted, |token| token.parse().ok())
    }

    /// The number after `keyword`, if that comes next.
    pub fn option<T: FromStr>(&mut self, keyword: &str) -> Result<Option<T>> {
        self.eat(keyword).then(|| self.number()).transpose()
    }

    pub fn element(&mut self) -> Result<Element> {
        self.read("an element type", element_named)
    }

    pub fn axis(&mut self) -> Result<Axis> {
        self.read("`row` or `column`", axis_named)
    }

    /// A string in double quotes, if one comes next.
    pub fn string(&mut self) -> Result<Option<String>> {
        let Some(inside) = self.rest.strip_prefix('"') else { return Ok(None) };
        let (mut string, mut characters) = (String::new(), inside.chars());
        while let Some(character) = characters.next() {
            match character {
                '"' => {
                    self.advance(self.rest.len() - characters.as_str().len());
                    return Ok(Some(string));
                }
                '\\' => string.extend(characters.next().map(|c| if c == 'n' { '\n' } else { c })),
                _ => string.push(character),
            }
        }
        Err(self.error("this string has no closing quote"))
    }
}

impl<'a> AsMut<Cursor<'a>> for Cursor<'a> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

pub fn element_named(word: &str) -> Option<Element> {
    Element::ALL.iter().copied().find(|element| element.name() == word)
}

pub fn axis_named(word: &str) -> Option<Axis> {
    Axis::BOTH.into_iter().find(|axis| super::mnemonic(axis) == word)
}

/// One item or more, with commas between them.
pub fn series<'a, P: AsMut<Cursor<'a>>, T>(
    parser: &mut P,
    mut item: impl FnMut(&mut P) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.as_mut().eat(",") {
        items.push(item(parser)?);
    }
    Ok(items)
}

/// A series between the two characters of `brackets`, which may be empty.
pub fn list<'a, P: AsMut<Cursor<'a>>, T>(
    parser: &mut P,
    brackets: &str,
    item: impl FnMut(&mut P) -> Result<T>,
) -> Result<Vec<T>> {
    let (open, close) = brackets.split_at(1);
    parser.as_mut().expect(open)?;
    let items = if parser.as_mut().peek() == close { vec![] } else { series(parser, item)? };
    parser.as_mut().expect(close).map(|()| items)
}
