//! The XML of replies, read with its text exact, and of requests.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use storage_core::{Error, ErrorKind, Result};

/// The deepest nesting that is read. Real replies reach 7.
const MAX_DEPTH: usize = 32;

/// The most elements and attributes that are read. A real page of 5,000 blobs has under a third.
const MAX_NODES: usize = 500_000;

/// An element, with names stripped of their namespace prefixes.
#[derive(Clone, Default)]
pub struct Element {
    document: Arc<str>,
    name: Text,
    text: Text,
    attributes: Box<[(String, String)]>,
    children: Vec<Element>,
}

/// Most text stays in the document. A string for each would be most of a listing's cost.
#[derive(Clone)]
enum Text {
    At(Range<usize>),
    Own(String),
}

impl Default for Text {
    fn default() -> Self {
        Self::At(0..0)
    }
}

impl Text {
    fn new(text: &str, document: &str) -> Self {
        let start = text.as_ptr().addr().wrapping_sub(document.as_ptr().addr());
        match start < document.len() {
            true => Self::At(start..start + text.len()),
            false => Self::Own(text.to_owned()),
        }
    }

    fn of<'a>(&'a self, document: &'a str) -> &'a str {
        match self {
            Self::At(range) => &document[range.clone()],
            Self::Own(text) => text,
        }
    }
}

impl Element {
    /// Reads a whole document in UTF-8. One that is malformed, cut short, has a document type or
    /// is past 32 levels or 500,000 nodes is `Corrupt`.
    pub fn parse(document: &[u8]) -> Result<Self> {
        let text = str::from_utf8(document).map_err(|_| malformed("is not UTF-8"))?;
        // S3 sends spaces ahead of a slow reply, to keep the connection alive.
        let document = Arc::<str>::from(text.trim_start_matches('\u{feff}').trim_start());
        let mut reader = Reader::from_str(&document);
        reader.config_mut().expand_empty_elements = true;
        let mut tree = Tree {
            document: document.clone(),
            ..Tree::default()
        };
        loop {
            // The parser's errors quote the document, which can echo a secret.
            match reader.read_event().map_err(|_| ill_formed())? {
                Event::Start(start) => tree.open(&start)?,
                Event::End(_) => tree.close()?,
                Event::Text(text) => tree.append(&text)?,
                Event::CData(text) => tree.append(&text)?,
                Event::GeneralRef(name) => tree.append(resolve(&name)?.encode_utf8(&mut [0; 4]))?,
                Event::DocType(_) => return Err(malformed("is a web page or has a DOCTYPE")),
                Event::Eof if tree.open.is_empty() => {
                    return tree.root.ok_or_else(|| malformed("is empty"));
                }
                Event::Eof => return Err(malformed("is cut short")),
                Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            }
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.name.of(&self.document)
    }

    /// The text directly inside it, outer white space included.
    pub fn text(&self) -> &str {
        self.text.of(&self.document)
    }

    /// The value of an attribute.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The elements directly inside it, in order.
    pub fn elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter()
    }

    /// Those of its elements that are called `name`.
    pub fn children<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.elements().filter(move |child| child.name() == name)
    }

    /// The first of its elements that is called `name`.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.elements().find(|child| child.name() == name)
    }

    /// The text of a child, if there is one. It may be empty.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(Self::text)
    }

    /// The text of a child that must be there.
    pub fn require(&self, name: &str) -> Result<&str> {
        self.text_of(name)
            .ok_or_else(|| malformed(format_args!("has no <{name}> in <{:.40}>", self.name())))
    }

    /// A child that holds a whole number. An empty one counts as absent.
    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        self.value(name, "a number", |text| text.parse().ok())
    }

    /// A child that holds `true` or `false`. An empty one counts as absent.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.value(name, "true or false", |text| {
            text.to_ascii_lowercase().parse().ok()
        })
    }

    fn value<T>(&self, name: &str, what: &str, read: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let text = self.text_of(name).map(str::trim).filter(|t| !t.is_empty());
        let wrong = || malformed(format_args!("has a <{name}> that is not {what}"));
        text.map(|text| read(text).ok_or_else(wrong)).transpose()
    }
}

// An error document can echo a request's credentials.
impl fmt::Debug for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.name())
    }
}

#[derive(Default)]
struct Tree {
    document: Arc<str>,
    /// Each with the place in `closed` where its children start.
    open: Vec<(Element, usize)>,
    closed: Vec<Element>,
    root: Option<Element>,
    nodes: usize,
}

impl Tree {
    fn open(&mut self, start: &BytesStart<'_>) -> Result<()> {
        if self.root.is_some() {
            return Err(malformed("goes on after its end"));
        }
        if self.open.len() == MAX_DEPTH {
            return Err(malformed(format_args!("nests deeper than {MAX_DEPTH}")));
        }
        self.count()?;
        let mut attributes = Vec::new();
        // The check for repeated names is of no use here, and costs more than linear time.
        for attribute in start.attributes().with_checks(false) {
            self.count()?;
            let attribute = attribute.map_err(|_| ill_formed())?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let name = attribute.key.local_name().into_inner().to_owned();
            attributes.push((name, value.map_err(|_| ill_formed())?.into_owned()));
        }
        let element = Element {
            document: self.document.clone(),
            name: Text::new(start.local_name().into_inner(), &self.document),
            text: Text::default(),
            attributes: attributes.into(),
            children: Vec::new(),
        };
        self.open.push((element, self.closed.len()));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let (mut element, first_child) = self.open.pop().ok_or_else(ill_formed)?;
        element.children.extend(self.closed.drain(first_child..));
        match self.open.is_empty() {
            true => self.root = Some(element),
            false => self.closed.push(element),
        }
        Ok(())
    }

    fn append(&mut self, text: &str) -> Result<()> {
        match self.open.last_mut().map(|(element, _)| &mut element.text) {
            Some(Text::Own(all)) => all.push_str(text),
            Some(all) => {
                *all = match all.of(&self.document) {
                    "" => Text::new(text, &self.document),
                    before => Text::Own([before, text].concat()),
                }
            }
            None if text.trim().is_empty() => {}
            None => return Err(malformed("is not XML")),
        }
        Ok(())
    }

    fn count(&mut self) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(malformed(format_args!("has over {MAX_NODES} elements")));
        }
        Ok(())
    }
}

/// Stores write control characters of keys as references, though XML 1.0 forbids it.
fn resolve(reference: &BytesRef<'_>) -> Result<char> {
    let code = match &**reference {
        "lt" => return Ok('<'),
        "gt" => return Ok('>'),
        "amp" => return Ok('&'),
        "quot" => return Ok('"'),
        "apos" => return Ok('\''),
        name => match name.strip_prefix("#x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => name.strip_prefix('#').and_then(|n| n.parse().ok()),
        },
    };
    code.and_then(char::from_u32).ok_or_else(ill_formed)
}

fn ill_formed() -> Error {
    malformed("is not well-formed XML")
}

fn malformed(problem: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the reply {problem}"))
}

/// Text for an element. Line ends and tabs are escaped too, as a parser would otherwise normalise
/// them. Quotes are not: GCS is known to take a part's entity tag with plain ones.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_special = |c| matches!(c, '<' | '>' | '&' | '\t' | '\n' | '\r');
    let ends_line = |c| matches!(c, '\u{85}' | '\u{2028}');
    if !text.contains(|c| is_special(c) || ends_line(c)) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            c if is_special(c) || ends_line(c) => escaped.push_str(&format!("&#{};", c as u32)),
            c => escaped.push(c),
        }
    }
    escaped.into()
}

/// Whether an XML 1.0 document can hold `text` at all.
pub fn can_hold(text: &str) -> bool {
    text.chars()
        .all(|c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..))
}
