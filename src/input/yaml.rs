//! YAML and JSON as `kubectl` reads them, within limits, with errors that quote no value.
//!
//! The text may be a Secret that whoever sees the error is not allowed to read, so an error gives
//! a position and a cause, and never the parser's excerpt.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error as Parser, MergeKeyPolicy, NonFiniteFloatPolicy, Options,
};

use super::extent::Extent;
use super::outline::Outline;
use crate::model::nearest;

/// Deeper than any real manifest or CRD, and shallow enough for the stack.
const MAX_DEPTH: usize = 64;
/// What aliases may add to a file, in values and in bytes of text.
const MAX_ALIASED_VALUES: usize = 100_000;
const MAX_ALIASED_BYTES: usize = 8 << 20;
/// Real manifests spend more bytes than this on a value, even as compact JSON.
const MIN_BYTES_PER_VALUE: usize = 6;
/// Room for an install-config with hundreds of hosts. The parser may take 1 KiB for a value.
const MAX_UNTRUSTED_VALUES: usize = 25_000;

const REPEATED_KEY: &str = "this key appears twice in its mapping";

/// Why a text could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The line and column, counted from one.
    pub position: Option<(u64, u64)>,
    /// The path of the field, where [`parse`] knows it; otherwise empty.
    pub field: String,
    pub cause: String,
}

/// Every document in a file, leaving out the empty ones.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let text = decode(bytes)?;
    let max_values = max_file_values(&text);
    json_documents(&text, max_values).unwrap_or_else(|| yaml_documents(&text, max_values))
}

/// Whether the lines of a file's fields are wanted. They take a second pass over it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lines {
    Wanted,
    /// They are found only to tell where a key is repeated.
    Unneeded,
}

/// As [`documents`], but of a repeated key the last value counts, as it does for `kubectl`.
pub fn outlined_documents(bytes: &[u8], lines: Lines) -> Result<Vec<(Value, Outline)>, Error> {
    let text = decode(bytes)?;
    let max_values = max_file_values(&text);
    if let Some(values) = json_documents(&text, max_values).transpose()? {
        let outlines = (lines == Lines::Wanted).then(|| json_outlines(&text));
        return Ok(paired(values, outlines.into_iter().flatten()));
    }
    let mut options = options(&text, max_values);
    let (values, lines) = match serde_saphyr::from_multiple_with_options(&text, options.clone()) {
        Err(error) if cause(&error) == REPEATED_KEY => {
            options.duplicate_keys = DuplicateKeyPolicy::LastWins;
            (serde_saphyr::from_multiple_with_options(&text, options)?, Lines::Wanted)
        }
        values => (values?, lines),
    };
    let outlines = (lines == Lines::Wanted).then(|| Outline::of_collections(&text, 0));
    Ok(paired(without_empty(values), outlines.into_iter().flatten()))
}

/// Gives each map and list the next of the outlines.
fn paired(
    values: Vec<Value>,
    mut outlines: impl Iterator<Item = Outline>,
) -> Vec<(Value, Outline)> {
    let pair = |value: Value| {
        let outline = if value.is_object() || value.is_array() { outlines.next() } else { None };
        (value, outline.unwrap_or_default())
    };
    values.into_iter().map(pair).collect()
}

/// One document at a time, as a stream of them is not YAML.
fn json_outlines(text: &str) -> impl Iterator<Item = Outline> {
    let newlines = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut end, mut lines) = (0, 0);
    let outlines = std::iter::from_fn(move || {
        let json = documents.next()?.ok()?.get();
        lines += newlines(text.get(end..documents.byte_offset())?);
        end = documents.byte_offset();
        let before = lines - newlines(json);
        let outline = Outline::of_collections(json, before).next();
        Some(json.starts_with(['{', '[']).then(|| outline.unwrap_or(Outline::at(before + 1))))
    });
    outlines.flatten()
}

/// As [`documents`], for text that any tenant can have the server read, such as a Secret's.
pub fn untrusted_documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let text = decode(bytes)?;
    json_documents(&text, MAX_UNTRUSTED_VALUES).unwrap_or_else(|| {
        // The parser's budget overlooks what merging costs, so measure with nothing merged.
        let mut unmerged = options(&text, MAX_UNTRUSTED_VALUES);
        unmerged.merge_keys = MergeKeyPolicy::AsOrdinary;
        unmerged.duplicate_keys = DuplicateKeyPolicy::LastWins;
        let extents: Vec<Extent> = serde_saphyr::from_multiple_with_options(&text, unmerged)?;
        within_limits(extents.into_iter().collect(), MAX_UNTRUSTED_VALUES)?;
        yaml_documents(&text, MAX_UNTRUSTED_VALUES)
    })
}

/// `None` if the text is not JSON. Not all JSON is YAML: `jq` prints objects with nothing between
/// them, and leaves DEL unescaped.
fn json_documents(text: &str, max_values: usize) -> Option<Result<Vec<Value>, Error>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let json = || serde_json::Deserializer::from_str(text);
    let extent = json().into_iter::<Extent>().collect::<Result<_, _>>().ok()?;
    if let Err(error) = within_limits(extent, max_values) {
        return Some(Err(error));
    }
    let documents = json().into_iter().collect::<Result<_, _>>().ok()?;
    Some(Ok(without_empty(documents)))
}

fn yaml_documents(text: &str, max_values: usize) -> Result<Vec<Value>, Error> {
    Ok(without_empty(serde_saphyr::from_multiple_with_options(text, options(text, max_values))?))
}

fn without_empty(mut documents: Vec<Value>) -> Vec<Value> {
    documents.retain(|document| !document.is_null());
    documents
}

/// The text's one document, or `None` if it has none.
///
/// Unlike going through [`documents`], this gives a string field the text as typed: `1.10` and
/// `off` do not pass through a number or a boolean.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>, Error> {
    let text = decode(bytes)?;
    let options = || options(&text, max_file_values(&text));
    let mut parsed: Vec<T> = serde_saphyr::from_multiple_with_options(&text, options())
        .map_err(|error| Error { field: failed_field::<T>(&text, options()), ..error.into() })?;
    if parsed.len() > 1 {
        return Err(Error::plain(format!("expected one YAML document, found {}", parsed.len())));
    }
    Ok(parsed.pop())
}

/// Reads the text again to learn where it failed; the multi-document reader tracks no path.
fn failed_field<T: DeserializeOwned>(text: &str, options: Options) -> String {
    let mut field = String::new();
    let _ = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        serde_path_to_error::deserialize::<_, T>(yaml).map_err(|error| {
            error.path().to_string().trim_end_matches(['.', '?']).clone_into(&mut field);
            error.into_inner()
        })
    });
    field
}

/// UTF-8, or UTF-16 where a byte-order mark says so.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, _, true) => Err(Error::plain("the text is not UTF-8; save it as UTF-8".to_owned())),
    }
}

/// Holds the memory that a file takes to about that of real manifests of its size.
fn max_file_values(text: &str) -> usize {
    text.len() / MIN_BYTES_PER_VALUE + 2 * MAX_ALIASED_VALUES
}

fn within_limits(extent: Extent, max_values: usize) -> Result<(), Error> {
    if extent.depth > MAX_DEPTH {
        Err(Error::plain(too_deep()))
    } else if extent.values > max_values {
        Err(Error::plain(too_many(max_values)))
    } else {
        Ok(())
    }
}

fn options(text: &str, max_values: usize) -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: max_values,
            // The limit on nodes bounds these two.
            max_documents: usize::MAX,
            max_events: usize::MAX,
            // A value is copied once for each anchor around it, whether or not an alias follows.
            max_recorded_anchor_events: MAX_ALIASED_VALUES.min(max_values),
            max_recorded_anchor_bytes: MAX_ALIASED_BYTES,
            max_total_scalar_bytes: 2 * text.len() + MAX_ALIASED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

fn too_many(max_values: usize) -> String {
    format!("holds more than the limit of {max_values} keys and values")
}

/// The parser's own words where they are fixed, and ours where its own would quote a value.
fn cause(error: &Parser) -> String {
    match error {
        Parser::AliasError { error, .. } | Parser::WithSnippet { error, .. } => cause(error),
        Parser::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Parser::Budget { breach: BudgetBreach::Nodes { nodes }, .. } => {
            too_many(nodes.saturating_sub(1))
        }
        Parser::Budget {
            breach: BudgetBreach::RecordedAnchorEvents { recorded_anchor_events: copies },
            ..
        } => format!("anchors hold more than the limit of {} values", copies.saturating_sub(1)),
        Parser::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep(),
        Parser::Budget { .. }
        | Parser::AliasReplayLimitExceeded { .. }
        | Parser::AliasExpansionLimitExceeded { .. }
        | Parser::AliasReplayStackDepthExceeded { .. } => format!(
            "anchors and aliases expand past the limit of {MAX_ALIASED_VALUES} values or {} MiB",
            MAX_ALIASED_BYTES >> 20
        ),
        Parser::RecursiveReferencesRequireWeakTypes { .. } => {
            "an alias refers to itself".to_owned()
        }
        Parser::UnknownAnchor { .. } => {
            "an alias names no anchor; quote a value that starts with *".to_owned()
        }
        Parser::DuplicateMappingKey { .. } => REPEATED_KEY.to_owned(),
        Parser::MergeValueNotMapOrSeqOfMaps { .. } => "<< merges only mappings".to_owned(),
        Parser::NullIntoString { .. } => {
            "expected text, found nothing; write \"\" for empty text".to_owned()
        }
        Parser::InvalidScalar { ty, .. } => format!("expected a value of type {ty}"),
        Parser::Unexpected { expected, .. } => {
            format!("expected a {}", expected.trim_end_matches(" start"))
        }
        Parser::SerdeInvalidType { expected, .. }
        | Parser::SerdeInvalidValue { expected, .. }
        | Parser::SerdeInvalidLength { expected, .. } => format!("expected {expected}"),
        Parser::SerdeMissingField { field, .. } => format!("{field} is required"),
        Parser::SerdeUnknownVariant { expected, .. } => {
            format!("expected one of {}", expected.join(", "))
        }
        Parser::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key {field:?}{}", nearest::hint(field, expected.iter().copied()))
        }
        // The scanner's account of the syntax, or a `Deserialize` implementation's own message.
        Parser::ExternalMessage { msg, .. } | Parser::Message { msg, .. } => msg.clone(),
        _ => "not valid YAML".to_owned(),
    }
}

impl Error {
    fn plain(cause: String) -> Self {
        Self { position: None, field: String::new(), cause }
    }
}

impl From<Parser> for Error {
    fn from(error: Parser) -> Self {
        let position = error.location().map(|at| (at.line(), at.column()));
        Self { position, ..Self::plain(cause(&error)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.cause)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: &str) -> String {
        documents(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        let read = documents(b"{mode: 0644, flag: yes, size: 1Gi, text: '1'}").unwrap();
        assert_eq!(read, [json!({"mode": 420, "flag": true, "size": "1Gi", "text": "1"})]);
    }

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let utf16: Vec<u8> =
            "\u{feff}a: {b: 1}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            b"\xef\xbb\xbfa:\r\n  b: 1\r\n".as_slice(),
            b"---\n# nothing\n---\na: {b: 1}\n---\n",
            b"{\n\t\"a\": {\"b\": 1}\n}",
            b"a:\n  <<: &base {b: 1}\n",
            &utf16,
        ] {
            assert_eq!(documents(saved).unwrap(), [json!({"a": {"b": 1}})]);
        }
    }

    #[test]
    fn a_stream_of_json_objects_is_several_documents() {
        assert_eq!(
            documents(b"{\"a\": \"\x7f\"}\n{}").unwrap(),
            [json!({"a": "\u{7f}"}), json!({})]
        );
    }

    #[test]
    fn each_document_keeps_its_line_and_a_repeated_key_its_last_value() {
        for (text, lines) in [
            ("---\n---\na: 1\na: 2\n---\nnull\n---\n\nb: 3\n", [3, 4, 9]),
            ("\n{\"a\": 1,\n\t\"a\": 2}\nnull\n\n{\"b\": 3}", [2, 3, 6]),
        ] {
            let read = outlined_documents(text.as_bytes(), Lines::Wanted).unwrap();
            let [(first, outline), (second, next)] = read.try_into().unwrap();
            assert_eq!((first, second), (json!({"a": 2}), json!({"b": 3})));
            assert_eq!([outline.line, outline.repeats()[0].line, next.line], lines);
        }
    }

    #[test]
    fn an_error_gives_the_line_and_quotes_no_value() {
        for broken in [
            "a: 1\npw: \"hunter2",
            "a: 1\npw: *hunter2",
            "a: 1\npw: hunter2: x",
            "a: 1\npw: !!int hunter2",
            "a: 1\npw: !hunter2!x y",
        ] {
            let message = refusal(broken);
            assert!(message.starts_with("line 2"), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn aliases_that_multiply_values_or_text_are_refused() {
        let levels =
            (1..10).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        let laughs = format!("a0: &a0 x\n{}", levels.collect::<String>());
        let echoes = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
        assert!(refusal(&laughs).contains("the limit of 100000 values"));
        assert!(refusal(&echoes).contains("aliases expand past the limit"));
    }

    #[test]
    fn json_and_yaml_may_nest_64_levels_and_no_more() {
        for key in ["a", "\"a\""] {
            let nested = |lists| format!("{{{key}: {}{}}}", "[".repeat(lists), "]".repeat(lists));
            assert!(documents(nested(63).as_bytes()).is_ok());
            for lists in [64, 200] {
                assert!(refusal(&nested(lists)).contains("nested more than 64 levels"));
            }
        }
    }

    #[test]
    fn json_and_yaml_count_their_values_alike() {
        for key in ["a", "\"a\""] {
            let read = |values: usize| {
                let text = format!("{{{key}: [{}0]}}", "0,".repeat(values - 4));
                untrusted_documents(text.as_bytes())
            };
            assert!(read(25_000).is_ok());
            assert_eq!(read(25_001).unwrap_err().cause, too_many(25_000));
        }
    }

    #[test]
    fn a_file_may_hold_as_many_values_as_real_manifests_of_its_size() {
        let list = |item: &str, n| format!(r#"{{"items":[{}]}}"#, vec![item; n].join(","));
        assert!(documents(list(r#"{"f:image":{},"f:name":{}}"#, 100_000).as_bytes()).is_ok());
        assert_eq!(refusal(&list("0", 1_000_000)), too_many(533_335));
    }

    #[test]
    fn untrusted_text_reads_as_a_file_does() {
        let text = b"a: &a {b: 1, c: [~, yes, -1, 1.5, .inf, !!binary eA==]}\n1: *a\nno:\n\
            d: &d {<<: *a, b: 2}\ne: {<<: [*d, {f: 1}], <<: {g: 1}}\nh: {!!merge <<: *a}\n---\n---\nx";
        let read = untrusted_documents(text).unwrap();
        assert_eq!(read, documents(text).unwrap());
        assert_eq!(read[0]["e"]["b"], 2);
    }

    #[test]
    fn untrusted_text_that_would_outgrow_its_size_is_refused() {
        let nest = |open: &str, inner: &str, close: &str| {
            format!("{}{inner}{}", open.repeat(30), close.repeat(30))
        };
        let maps = format!("{{a: [{}]}}", "{},".repeat(2000));
        let escaped = format!("\"\\n{}\"", "x".repeat(300_000));
        for (text, cause) in [
            (nest("&a [", &maps, "]"), "anchors hold more than the limit of 25000 values"),
            (nest("&a [", &escaped, "]"), "or 8 MiB"),
            (nest("{<<: ", &maps, "}"), "25000 keys and values"),
            (format!("<<: {}", nest("[", &maps, "]")), "25000 keys and values"),
            (format!("m: &m <<\n*m : {}", nest("[", &maps, "]")), "25000 keys and values"),
            (r#"{"$serde_json::private::RawValue": "[0]"}"#.to_owned(), "is reserved"),
        ] {
            let error = untrusted_documents(text.as_bytes()).unwrap_err();
            assert!(error.cause.contains(cause), "{text:.40}: {error}");
        }
    }
}
