//! Decides, in one pass, whether a symbol is safe to demangle.
//!
//! `cpp_demangle` backtracks and cannot be stopped: on forty letters it can take hours, or all
//! memory. So it gets only symbols in the part of the Itanium ABI's grammar that kernels use. If it
//! fails inside some of those productions it reads them again, so each step counts for as many
//! times as it could be read, and the sum must be in proportion to the symbol's length.

const MOST_STEPS_FOR_A_BYTE: u64 = 64;
/// `cpp_demangle` gives up before this.
const DEEPEST: u32 = 100;
const UNARY: [&[u8]; 5] = [b"ad", b"nt", b"ng", b"co", b"sZ"];
const BINARY: &[u8] = b"aaooeqneltgtlegeplmimldvrmanorlsrs";

pub fn is_modest(symbol: &str) -> bool {
    let Some(rest) = symbol.as_bytes().strip_prefix(b"_Z") else { return false };
    let steps = MOST_STEPS_FOR_A_BYTE * rest.len() as u64;
    let mut walk = Walk { rest, steps, readings: 1, depth: 0 };
    walk.encoding().is_some() && walk.rest.is_empty()
}

/// Each method takes one production from the front of `rest`, or gives `None`.
struct Walk<'a> {
    rest: &'a [u8],
    /// How many are left.
    steps: u64,
    /// How often the current production could be read.
    readings: u64,
    depth: u32,
}

type Production<'a> = fn(&mut Walk<'a>) -> Option<()>;

impl<'a> Walk<'a> {
    /// Takes `production`, which could be read `times` for each reading of the one around it.
    fn part(&mut self, times: u64, production: Production<'a>) -> Option<()> {
        let (readings, depth) = (self.readings, self.depth);
        (self.readings, self.depth) = (readings * times, depth + 1);
        self.steps = self.steps.checked_sub(self.readings).filter(|_| depth < DEEPEST)?;
        production(self)?;
        (self.readings, self.depth) = (readings, depth);
        Some(())
    }

    /// Any number of them, and the `E` that ends the list.
    fn list(&mut self, times: u64, production: Production<'a>) -> Option<()> {
        while !self.eat("E") {
            self.part(times, production)?;
        }
        Some(())
    }

    fn eat(&mut self, letters: &str) -> bool {
        self.rest.strip_prefix(letters.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn skip(&mut self, count: usize) -> Option<()> {
        self.rest.get(count..).map(|rest| self.rest = rest)
    }

    /// A number of such digits, which may be none, and the letter after it.
    fn number(&mut self, is_digit: fn(&u8) -> bool, end: &str) -> Option<()> {
        self.skip(self.rest.iter().take_while(|digit| is_digit(digit)).count())?;
        self.eat(end).then_some(())
    }

    fn encoding(&mut self) -> Option<()> {
        self.part(1, Self::name)?;
        while !matches!(self.rest, [] | [b'E', ..]) {
            self.part(1, Self::of_type)?;
        }
        Some(())
    }

    fn name(&mut self) -> Option<()> {
        if self.eat("N") {
            _ = (self.eat("V"), self.eat("K"), self.eat("R") || self.eat("O"));
            return self.list(1, Self::component);
        }
        if self.eat("Z") {
            self.part(1, Self::encoding)?;
            self.eat("E").then_some(())?;
            self.part(2, Self::name)?;
            // Which of a function's things of one name it is.
            return match self.rest {
                [b'_', b'0'..=b'9', b'0'..=b'9', ..] => None,
                [b'_', b'0'..=b'9', ..] => self.skip(2),
                _ => Some(()),
            };
        }
        let times = if self.rest.starts_with(b"S") { 2 } else { 1 };
        self.eat("St");
        (!self.rest.starts_with(b"I")).then_some(())?;
        self.part(times, Self::component)?;
        while self.eat("B") {
            self.identifier()?;
        }
        if self.eat("I") { self.list(times, Self::argument) } else { Some(()) }
    }

    fn component(&mut self) -> Option<()> {
        let is_base_36 = |digit: &u8| matches!(digit, b'0'..=b'9' | b'A'..=b'Z');
        match self.rest {
            [b'L' | b'B', b'1'..=b'9', ..] => self.skip(1).and_then(|()| self.identifier()),
            [b'S', b'a'..=b'z', ..] | [b'c', b'l', ..] | [b'C' | b'D', b'0'..=b'3', ..] => {
                self.skip(2)
            }
            [b'S', ..] => self.number(is_base_36, "_"),
            [b'T', ..] => self.skip(1).and_then(|()| self.number(u8::is_ascii_digit, "_")),
            [b'U', b't', ..] => self.skip(2).and_then(|()| self.number(u8::is_ascii_digit, "_")),
            [b'U', b'l', ..] => {
                self.skip(2).and_then(|()| self.list(2, Self::of_type))?;
                self.number(u8::is_ascii_digit, "_")
            }
            [b'I', ..] => self.skip(1).and_then(|()| self.list(1, Self::argument)),
            _ => self.identifier(),
        }
    }

    fn identifier(&mut self) -> Option<()> {
        let digits = self.rest.iter().take_while(|digit| digit.is_ascii_digit()).count();
        let length: u16 = str::from_utf8(&self.rest[..digits]).ok()?.parse().ok()?;
        (self.rest[0] != b'0').then_some(())?;
        self.skip(digits + usize::from(length))
    }

    fn of_type(&mut self) -> Option<()> {
        let skipped = match self.rest {
            [b'P' | b'R' | b'O' | b'K' | b'V' | b'r', ..] => self.skip(1),
            [b'D', b'p', ..] => self.skip(2),
            [b'A', ..] => self.skip(1).and_then(|()| self.number(u8::is_ascii_digit, "_")),
            [b'D', b'v', ..] => self.skip(2).and_then(|()| self.number(u8::is_ascii_digit, "_")),
            [b'U', b'1'..=b'9', ..] => self.skip(1).and_then(|()| self.identifier()),
            // The others do not end in another type.
            [b'D', b'F', b'1', b'6', b'_' | b'b', ..] => return self.skip(5),
            [b'D', b'a' | b'h' | b'i' | b'n' | b's' | b'u', ..] => return self.skip(2),
            [b'u', ..] => return self.skip(1).and_then(|()| self.identifier()),
            [b'k' | b'p' | b'q', ..] => return None,
            [b'a'..=b'z', ..] => return self.skip(1),
            [b'F', ..] => return self.skip(1).and_then(|()| self.list(1, Self::of_type)),
            [b'N' | b'Z' | b'S' | b'T' | b'1'..=b'9', ..] => return self.name(),
            _ => return None,
        };
        skipped.and_then(|()| self.part(1, Self::of_type))
    }

    fn argument(&mut self) -> Option<()> {
        if self.eat("J") {
            self.list(1, Self::argument)
        } else if self.eat("X") {
            self.part(2, Self::expression)?;
            self.eat("E").then_some(())
        } else if self.eat("Tn") {
            self.part(2, Self::of_type).and_then(|()| self.part(2, Self::argument))
        } else if self.rest.starts_with(b"L") {
            self.expression()
        } else {
            self.of_type()
        }
    }

    fn expression(&mut self) -> Option<()> {
        let operator = self.rest.get(..2)?;
        if self.eat("L_Z") {
            self.part(2, Self::encoding)?;
            self.eat("E").then_some(())
        } else if self.eat("L") {
            self.part(3, Self::of_type)?;
            self.number(|digit| matches!(digit, b'n' | b'0'..=b'9' | b'a'..=b'f'), "E")
        } else if self.eat("sr") {
            // A member of a type, or of a list of scopes.
            let is_nested = self.eat("N");
            let has_scopes = is_nested || self.rest.first()?.is_ascii_digit();
            if has_scopes { self.list(3, Self::name) } else { self.part(3, Self::of_type) }?;
            self.part(3, Self::name)
        } else if UNARY.contains(&operator) {
            self.skip(2).and_then(|()| self.part(2, Self::expression))
        } else if BINARY.chunks(2).any(|binary| binary == operator) {
            self.skip(2).and_then(|()| self.part(2, Self::expression))?;
            self.part(2, Self::expression)
        } else {
            operator.starts_with(b"T").then(|| self.component())?
        }
    }
}
