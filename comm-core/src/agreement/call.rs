//! The description of a collective call that ranks compare.

use std::any::type_name;
use std::fmt;

use crate::element::{Element, element_size};
use crate::wait::Site;

/// A call and its arguments. Ranks exchange the digest; the rest is for the error message.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(crate) site: Site,
    pub(crate) digest: u64,
    arguments: [Option<(&'static str, Value<'a>)>; 6],
    len: usize,
    leaving: bool,
}

#[derive(Clone, Copy, Debug)]
enum Value<'a> {
    Number(usize),
    Text(&'a str),
}

/// One-to-one in each argument, so calls that differ in a single number never share a digest.
#[inline(always)]
fn mix(digest: u64, word: u64) -> u64 {
    let product = (digest ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ (product >> 29)
}

#[inline(always)]
fn mix_text(digest: u64, text: &str) -> u64 {
    let (words, rest) = text.as_bytes().as_chunks();
    let rest = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let digest = mix(mix(digest, text.len() as u64), rest);
    words.iter().fold(digest, |digest, &word| mix(digest, u64::from_le_bytes(word)))
}

impl<'a> Call<'a> {
    /// A call of the site's operation. Ranks may make it from different lines.
    #[inline(always)]
    pub fn new(site: Site) -> Self {
        let digest = mix_text(1, site.operation);
        Self { site, digest, arguments: [None; 6], len: 0, leaving: false }
    }

    /// What a rank that leaves `run` brings to the agreement round.
    pub(crate) fn leaving(site: Site, failure: Option<&'a str>) -> Self {
        let call = Self { leaving: true, ..Self::new(site) };
        failure.map_or(call, |message| call.text("error", message))
    }

    /// Adds the element type.
    #[inline(always)]
    pub fn element<T: Element>(mut self) -> Self {
        self.digest = mix(self.digest, element_size::<T>() as u64);
        self.text("element", type_name::<T>())
    }

    /// Adds a number.
    #[inline(always)]
    pub fn number(self, name: &'static str, value: usize) -> Self {
        self.with(name, Value::Number(value), mix(self.digest, value as u64))
    }

    /// Adds anything else, as it is to be printed.
    #[inline(always)]
    pub fn text(self, name: &'static str, value: &'a str) -> Self {
        self.with(name, Value::Text(value), mix_text(self.digest, value))
    }

    /// Adds numbers that must be equal too, but that follow from what is printed.
    #[inline(always)]
    pub fn implying<const N: usize>(mut self, numbers: [usize; N]) -> Self {
        self.digest = numbers.into_iter().fold(self.digest, |digest, n| mix(digest, n as u64));
        self
    }

    /// Where the call was made.
    pub fn site(&self) -> Site {
        self.site
    }

    #[inline(always)]
    fn with(mut self, name: &'static str, value: Value<'a>, digest: u64) -> Self {
        self.arguments[self.len] = Some((name, value));
        Self { digest, len: self.len + 1, ..self }
    }
}

/// Completes the sentence "rank 2 ...".
impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.leaving {
            return match self.arguments[0] {
                Some((_, message)) => write!(f, "left `run` with the error \"{message}\""),
                None => write!(f, "returned from `run`"),
            };
        }
        write!(f, "called {}", self.site.operation)?;
        for (index, (name, value)) in self.arguments.iter().flatten().enumerate() {
            write!(f, "{}{name}: {value}", if index == 0 { " (" } else { ", " })?;
        }
        write!(f, "{} at {}", if self.len > 0 { ")" } else { "" }, self.site.location)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
