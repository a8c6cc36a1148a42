//! A JSON object read in one pass into one flat list, borrowing its text.
//!
//! The workload hooks must visit every string of a pod template, so no struct can describe what
//! they read, and `serde_json::Value` spends most of a review's time allocating. Here a value's
//! descendants simply follow it, and each knows its parent, so a [`Cursor`] can name itself in a
//! patch.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::patch::Pointer;

/// Bounds the memory that one object can take. A large real workload has a few thousand values.
const MAX_VALUES: usize = 100_000;

/// A Kubernetes object, without its `managedFields`.
#[derive(Clone, Debug)]
pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
}

#[derive(Clone, Debug)]
struct Node<'a> {
    step: Step<'a>,
    content: Content<'a>,
    parent: usize,
    /// One past its last descendant, which is where its next sibling is.
    end: usize,
}

/// How a value is reached from its parent.
#[derive(Clone, Debug, PartialEq)]
pub enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

#[derive(Clone, Debug, PartialEq)]
enum Content<'a> {
    Map,
    List,
    Text(Cow<'a, str>),
    Integer(i64),
    True,
    /// Null, false or a fraction: nothing that the hooks tell from an absent value.
    Other,
}

/// A place in a [`Tree`]. It may be absent, so that lookups chain.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'t> {
    nodes: &'t [Node<'t>],
    at: usize,
}

impl Tree<'_> {
    pub fn root(&self) -> Cursor<'_> {
        Cursor { nodes: &self.nodes, at: 0 }
    }
}

impl<'t> Cursor<'t> {
    /// Tells the places of one tree apart, and orders them as they were written.
    pub fn id(self) -> usize {
        self.at
    }

    pub fn exists(self) -> bool {
        self.node().is_some()
    }

    pub fn get(self, key: &str) -> Self {
        self.children().find(|child| child.key() == Some(key)).unwrap_or(self.to(usize::MAX))
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let end = self.node().map_or(0, |node| node.end);
        let first = self.to(self.at.saturating_add(1));
        std::iter::successors(Some(first), |child| Some(child.to(child.node()?.end)))
            .take_while(move |child| child.at < end)
    }

    /// The items of a list. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children().take_while(|child| child.key().is_none())
    }

    /// Every string at or below this place.
    pub fn strings(self) -> impl Iterator<Item = (Self, &'t str)> {
        let end = self.node().map_or(0, |node| node.end);
        (self.at..end).filter_map(move |at| Some((self.to(at), self.to(at).text()?)))
    }

    /// Whether both hold the same values, in the same order. The API server always writes one order.
    pub fn holds_the_same_as(self, other: Cursor) -> bool {
        fn shape(top: Cursor<'_>) -> impl Iterator<Item = (&Step<'_>, &Content<'_>, usize)> {
            let nodes = top.node().and_then(|node| top.nodes.get(top.at..node.end));
            nodes
                .into_iter()
                .flatten()
                .map(move |node| (&node.step, &node.content, node.end - top.at))
        }
        shape(self).eq(shape(other))
    }

    pub fn parent(self) -> Option<Self> {
        if self.at == 0 { None } else { Some(self.to(self.node()?.parent)) }
    }

    pub fn step(self) -> Option<&'t Step<'t>> {
        self.node().map(|node| &node.step)
    }

    pub fn key(self) -> Option<&'t str> {
        match self.step()? {
            Step::Key(key) => Some(key),
            Step::Index(_) => None,
        }
    }

    pub fn text(self) -> Option<&'t str> {
        match &self.node()?.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn integer(self) -> Option<i64> {
        match self.node()?.content {
            Content::Integer(integer) => Some(integer),
            _ => None,
        }
    }

    pub fn is_true(self) -> bool {
        self.node().is_some_and(|node| matches!(node.content, Content::True))
    }

    pub fn is_map(self) -> bool {
        self.node().is_some_and(|node| matches!(node.content, Content::Map))
    }

    pub fn is_list(self) -> bool {
        self.node().is_some_and(|node| matches!(node.content, Content::List))
    }

    /// As a patch names it: `/spec/template/spec/containers/0/image`.
    pub fn pointer(self) -> Pointer {
        self.parent().map_or_else(Pointer::root, |parent| self.below(parent.pointer()))
    }

    /// Its pointer, given its parent's.
    pub fn below(self, parent: Pointer) -> Pointer {
        match self.step() {
            Some(Step::Key(key)) => parent.key(key),
            Some(Step::Index(index)) => parent.index(*index),
            None => parent,
        }
    }

    /// As a finding names it: `spec.template.spec.containers[0].image`.
    pub fn field(self) -> String {
        let above = self.parent().map(Self::field).unwrap_or_default();
        match self.step() {
            Some(Step::Key(key)) if above.is_empty() => key.to_string(),
            Some(Step::Key(key)) => format!("{above}.{key}"),
            Some(Step::Index(index)) => format!("{above}[{index}]"),
            None => above,
        }
    }

    fn node(self) -> Option<&'t Node<'t>> {
        self.nodes.get(self.at)
    }

    fn to(self, at: usize) -> Self {
        Self { at, ..self }
    }
}

impl<'de> Deserialize<'de> for Tree<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut nodes = Vec::with_capacity(768);
        deserializer.deserialize_map(Appender {
            nodes: &mut nodes,
            step: Step::Key("".into()),
            parent: 0,
        })?;
        Ok(Self { nodes })
    }
}

/// Appends one value, and then its descendants.
struct Appender<'n, 'de> {
    nodes: &'n mut Vec<Node<'de>>,
    step: Step<'de>,
    parent: usize,
}

#[derive(Deserialize)]
struct BorrowedKey<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'n, 'de> Appender<'n, 'de> {
    #[expect(
        clippy::inline_always,
        reason = "passing a node through memory stalls, for 3% of a review"
    )]
    #[inline(always)]
    fn push<E: Error>(self, content: Content<'de>) -> Result<(&'n mut Vec<Node<'de>>, usize), E> {
        let at = self.nodes.len();
        if at == MAX_VALUES {
            return Err(E::custom(format_args!("the object holds more than {MAX_VALUES} values")));
        }
        self.nodes.push(Node { step: self.step, content, parent: self.parent, end: at + 1 });
        Ok((self.nodes, at))
    }

    fn leaf<E: Error>(self, content: Content<'de>) -> Result<(), E> {
        self.push(content).map(drop)
    }
}

fn close(nodes: &mut [Node], at: usize) {
    let end = nodes.len();
    if let Some(node) = nodes.get_mut(at) {
        node.end = end;
    }
}

impl<'de> DeserializeSeed<'de> for Appender<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Appender<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let is_own_metadata =
            self.parent == 0 && matches!(&self.step, Step::Key(key) if key == "metadata");
        let (nodes, parent) = self.push(Content::Map)?;
        while let Some(BorrowedKey(key)) = map.next_key()? {
            if is_own_metadata && key == "managedFields" {
                map.next_value::<IgnoredAny>()?;
            } else {
                map.next_value_seed(Appender { nodes, step: Step::Key(key), parent })?;
            }
        }
        close(nodes, parent);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (nodes, parent) = self.push(Content::List)?;
        let mut index = 0;
        while list
            .next_element_seed(Appender { nodes, step: Step::Index(index), parent })?
            .is_some()
        {
            index += 1;
        }
        close(nodes, parent);
        Ok(())
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<(), E> {
        self.leaf(Content::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.leaf(Content::Text(text.to_owned().into()))
    }

    fn visit_i64<E: Error>(self, integer: i64) -> Result<(), E> {
        self.leaf(Content::Integer(integer))
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<(), E> {
        self.leaf(i64::try_from(integer).map_or(Content::Other, Content::Integer))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.leaf(if flag { Content::True } else { Content::Other })
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        self.leaf(Content::Other)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.leaf(Content::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_names_itself_for_patches_and_for_people() {
        let tree: Tree =
            serde_json::from_str(r#"{"a": [{"x": 1}, {"b/~": "t\n"}], "c": "u"}"#).unwrap();
        let found: Vec<_> = tree
            .root()
            .strings()
            .map(|(at, text)| (String::from(at.pointer()), at.field(), text))
            .collect();
        assert_eq!(
            found,
            [
                ("/a/1/b~1~0".to_owned(), "a[1].b/~".to_owned(), "t\n"),
                ("/c".to_owned(), "c".to_owned(), "u")
            ]
        );
    }

    #[test]
    fn lookups_stay_on_their_own_level_and_chain_through_absence() {
        let tree: Tree = serde_json::from_str(r#"{"a": {"b": 1}, "c": 2}"#).unwrap();
        assert_eq!(tree.root().get("a").get("b").integer(), Some(1));
        assert!(!tree.root().get("b").exists());
        assert!(!tree.root().get("a").get("c").get("d").exists());
        assert_eq!(tree.root().get("a").items().count(), 0);
    }

    #[test]
    fn an_object_of_too_many_values_is_refused() {
        let json = format!(r#"{{"a": [{}0]}}"#, "0,".repeat(MAX_VALUES));
        assert!(
            serde_json::from_str::<Tree>(&json)
                .unwrap_err()
                .to_string()
                .contains("more than 100000 values")
        );
    }
}
