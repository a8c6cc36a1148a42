//! Where in its file each field of a document is.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::model::text::clipped;

/// Each repeat has its own copy of the path, which may be made of long keys.
const LONGEST_FIELD: usize = 256;

/// A value with nothing left of it but its keys and their lines. An alias is not followed, so what
/// it stands for is on the alias's own line.
#[derive(Debug)]
pub struct Outline {
    /// Counted from one. For an entry of a map, it is the key's.
    pub line: usize,
    shape: Shape,
}

#[derive(Debug)]
enum Shape {
    Scalar,
    /// Text under `|`, whose lines are those of the file.
    Literal,
    List(Vec<Outline>),
    Map(Vec<(Box<str>, Outline)>),
}

/// A key that its map has already.
#[derive(Debug, PartialEq, Eq)]
pub struct Repeat {
    pub field: String,
    pub line: usize,
}

impl Default for Outline {
    fn default() -> Self {
        Self::at(1)
    }
}

impl Outline {
    /// A document of which only the first line is known.
    pub fn at(line: usize) -> Self {
        Self { line, shape: Shape::Scalar }
    }

    /// Those documents of a text that are maps or lists, as far as it parses.
    ///
    /// The text must have passed the [limit](super::yaml) on nesting.
    pub fn of_collections(text: &str, lines_before: usize) -> impl Iterator<Item = Self> {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        let mut events = events
            .filter(|(event, _)| {
                event.is_node() || matches!(event, Event::MappingEnd | Event::SequenceEnd)
            })
            .map(move |(event, span)| (event, lines_before + span.start.line()));
        std::iter::from_fn(move || Self::read(&mut events))
            .filter(|(_, outline)| matches!(outline.shape, Shape::List(_) | Shape::Map(_)))
            .map(|(_, outline)| outline)
    }

    /// The next value, with its text if it could be a key. `None` at the end of a collection.
    fn read<'t>(
        events: &mut impl Iterator<Item = (Event<'t>, usize)>,
    ) -> Option<(Cow<'t, str>, Self)> {
        let (event, line) = events.next()?;
        let (text, shape) = match event {
            Event::MappingEnd | Event::SequenceEnd => return None,
            Event::Scalar(text, ScalarStyle::Literal, ..) => (text, Shape::Literal),
            Event::Scalar(text, ..) => (text, Shape::Scalar),
            Event::SequenceStart(..) => {
                let mut items: Vec<_> =
                    std::iter::from_fn(|| Some(Self::read(events)?.1)).collect();
                items.shrink_to_fit();
                ("".into(), Shape::List(items))
            }
            Event::MappingStart(..) => {
                let entry = || {
                    let ((key, at), (_, value)) = (Self::read(events)?, Self::read(events)?);
                    Some((key.into(), Self { line: at.line, ..value }))
                };
                let mut entries: Vec<_> = std::iter::from_fn(entry).collect();
                entries.shrink_to_fit();
                ("".into(), Shape::Map(entries))
            }
            _ => ("".into(), Shape::Scalar),
        };
        Some((text, Self { line, shape }))
    }

    /// Of a repeated key this is the last, whose value counts.
    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Shape::Map(entries) = &self.shape else { return None };
        entries.iter().rfind(|(own, _)| **own == *key).map(|(_, value)| value)
    }

    pub fn item(&self, index: usize) -> Option<&Self> {
        let Shape::List(items) = &self.shape else { return None };
        items.get(index)
    }

    pub fn is_literal_block(&self) -> bool {
        matches!(self.shape, Shape::Literal)
    }

    /// The items of the list under `key`, and then this line for any that are not spelled out here.
    pub fn into_items(self, key: &str) -> impl Iterator<Item = Self> + use<> {
        let list = match self.shape {
            Shape::Map(entries) => entries.into_iter().rfind(|(own, _)| **own == *key),
            _ => None,
        };
        let items = match list {
            Some((_, Self { shape: Shape::List(items), .. })) => items,
            _ => Vec::new(),
        };
        items.into_iter().chain(std::iter::repeat_with(move || Self::at(self.line)))
    }

    pub fn repeats(&self) -> Vec<Repeat> {
        let mut found = Vec::new();
        self.find_repeats(&mut String::new(), &mut found);
        found
    }

    fn find_repeats(&self, path: &mut String, found: &mut Vec<Repeat>) {
        let parent = path.len();
        match &self.shape {
            Shape::Scalar | Shape::Literal => {}
            Shape::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.extend(["[", itoa::Buffer::new().format(index), "]"]);
                    item.find_repeats(path, found);
                    path.truncate(parent);
                }
            }
            Shape::Map(entries) => {
                let mut seen = HashSet::new();
                for (key, value) in entries {
                    path.extend([if parent == 0 { "" } else { "." }, key]);
                    // A map may merge several others, and a key that is an alias has no text here.
                    if !seen.insert(key) && !matches!(&**key, "<<" | "") {
                        let field = clipped(path, LONGEST_FIELD).into_owned();
                        found.push(Repeat { field, line: value.line });
                    }
                    value.find_repeats(path, found);
                    path.truncate(parent);
                }
            }
        }
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}: {}", self.line, self.field, Self::MESSAGE)
    }
}

impl Repeat {
    pub const MESSAGE: &str =
        "appears twice in its mapping, and only the last value counts; keep one";
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlines(text: &str) -> Vec<Outline> {
        Outline::of_collections(text, 0).collect()
    }

    #[test]
    fn a_field_is_on_the_line_of_its_key_whatever_ends_the_lines() {
        let text = "# head\n---\n---\ntext\n---\na: &x\n  - b: 1\n\n  - {b: 2}\nc: *x\nd: |\n  e\n";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let [root] = outlines(&text).try_into().unwrap();
            let list = root.entry("a").unwrap();
            assert_eq!((root.line, list.line), (6, 6));
            assert_eq!(list.item(1).unwrap().entry("b").unwrap().line, 9);
            assert_eq!(root.entry("c").unwrap().line, 10);
            assert!(root.entry("d").unwrap().is_literal_block());
        }
    }

    #[test]
    fn a_repeated_key_is_found_at_any_depth_and_a_second_merge_is_none() {
        let text = "a:\n- b: 1\n  'b': 2\nc: {<<: {x: 1}, <<: {y: 1}}\nc: 3\n";
        let repeat = |field: &str, line| Repeat { field: field.to_owned(), line };
        assert_eq!(outlines(text)[0].repeats(), [repeat("a[0].b", 3), repeat("c", 5)]);
    }
}
