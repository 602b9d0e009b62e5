//! Splits PTX text into words, strings and punctuation, and reads through them.

use super::fail;
use crate::Result;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// Empty at the end of the text.
    pub text: &'a str,
    pub line: u32,
}

pub struct Lexer<'a> {
    rest: &'a str,
    next: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Lexer { rest: text, next: Token { text: "", line: 1 } };
        lexer.advance();
        lexer
    }

    pub fn peek(&self) -> Token<'a> {
        self.next
    }

    /// Takes the next token, which must exist.
    pub fn take(&mut self) -> Result<&'a str> {
        let text = self.next.text;
        if text.is_empty() {
            fail!("the text ends too soon");
        }
        self.advance();
        Ok(text)
    }

    /// Takes the next token if it is `text`.
    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.next.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        match self.take()? {
            found if found == text => Ok(()),
            found => fail!("expected `{text}`, found `{found}`"),
        }
    }

    /// Takes a number: the bits of an integer, or of an f32.
    pub fn number(&mut self) -> Result<u64> {
        let negative = self.accept("-");
        let text = self.take()?;
        let digits = text.strip_suffix('U').unwrap_or(text);
        let integer = |digits, radix| {
            let size = u64::from_str_radix(digits, radix).ok();
            size.map(|size| if negative { size.wrapping_neg() } else { size })
        };
        let real = |bits: u32| u64::from(bits ^ u32::from(negative) << 31);
        let value = match digits.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => integer(digits, 16),
            Some(("0b" | "0B", digits)) => integer(digits, 2),
            Some(("0f" | "0F", digits)) => u32::from_str_radix(digits, 16).ok().map(real),
            Some(("0d" | "0D", digits)) => {
                u64::from_str_radix(digits, 16).ok().map(|bits| bits ^ u64::from(negative) << 63)
            }
            _ if digits.contains('.') => {
                digits.parse().ok().map(|x: f64| real((x as f32).to_bits()))
            }
            _ => integer(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        match value {
            Some(value) => Ok(value),
            None => fail!("expected an integer or an f32, found `{text}`"),
        }
    }

    /// Takes a size or a count.
    pub fn size(&mut self) -> Result<u32> {
        let value = self.number()?;
        u32::try_from(value).or_else(|_| fail!("{} is out of range", value as i64))
    }

    pub fn skip_line(&mut self, line: u32) {
        while self.next.line == line && !self.next.text.is_empty() {
            self.advance();
        }
    }

    /// Skips past a semicolon, or a block in braces, whichever comes first.
    pub fn skip_item(&mut self) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.take()? {
                "{" => depth += 1,
                "}" if depth > 1 => depth -= 1,
                "}" => return Ok(()),
                ";" if depth == 0 => return Ok(()),
                _ => {}
            }
        }
    }

    fn advance(&mut self) {
        loop {
            let rest = self.rest;
            let through = |end: &str, from: usize| {
                rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
            };
            let (length, is_token) = match rest.as_bytes() {
                [] => (0, true),
                [b'/', b'/', ..] => (through("\n", 2), false),
                [b'/', b'*', ..] => (through("*/", 2), false),
                [b'"', ..] => (through("\"", 1), true),
                [first, ..] if first.is_ascii_whitespace() => (1, false),
                bytes => (rest.ceil_char_boundary(word_length(bytes).max(1)), true),
            };
            let text;
            (text, self.rest) = rest.split_at(length);
            if is_token {
                self.next.text = text;
                return;
            }
            self.next.line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        }
    }
}

fn word_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += match bytes[length..] {
            [b':', b':', ..] => 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte) => 1,
            _ => return length,
        };
    }
}
