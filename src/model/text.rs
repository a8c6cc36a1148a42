//! Making users' text safe and short enough to show.

use std::borrow::Cow;
use std::fmt::Display;

/// The API server drops a warning with a control character, and XML has no U+FFFE or U+FFFF. The
/// rest reorder or split a line.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The text with control characters spelled out, so that it cannot break a line, a header or a
/// terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// The text, cut with an ellipsis to at most `limit` bytes.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let (kept, _) = text.split_at(text.floor_char_boundary(limit.saturating_sub(3)));
    Cow::Owned(format!("{kept}..."))
}

/// The text as one word of a POSIX shell, for a command that a user is invited to paste.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("'{}'", text.replace('\'', r"'\''")))
}

/// Unlike `any`, this has no early exit, so it looks at many bytes at once.
pub fn has_byte(text: &str, is_it: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(0, |found, byte| found | u8::from(is_it(byte))) != 0
}

/// `a, b, c and 4 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 claim`, `2 claims`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Whether Kubernetes accepts this as the name of a ConfigMap, Secret or StorageClass.
pub fn is_object_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |label: &str| {
        label.starts_with(alphanumeric)
            && label.ends_with(alphanumeric)
            && label.chars().all(|c| alphanumeric(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// Whether `text` matches `pattern`, in which `*` stands for any run of characters.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    text.strip_prefix(head)
        .and_then(|text| text.strip_suffix(tail))
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

pub fn is_label_value(value: &str) -> bool {
    let is_mark = |c: char| "-_.".contains(c);
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || is_mark(c))
        && value.trim_matches(is_mark) == value
}

/// A name, with or without a DNS prefix and a slash before it.
pub fn is_label_key(key: &str) -> bool {
    let (has_valid_prefix, name) =
        key.split_once('/').map_or((true, key), |(prefix, name)| (is_object_name(prefix), name));
    has_valid_prefix && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\n\u{1b}[2Jé\u{202e}"), "a\\n\\u{1b}[2Jé\\u{202e}");
    }

    #[test]
    fn a_shell_reads_a_quoted_word_as_the_text_that_it_was() {
        assert_eq!(shell_word("gp3.fast-1"), "gp3.fast-1");
        for text in ["", "b; echo ran #", "it's", "$(echo x) `echo y` \"$HOME\" * ~ \\"] {
            let script = format!("printf '[%s]' {}", shell_word(text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{text}]"));
        }
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clipped("ééééé", 8), "éé...");
    }

    #[test]
    fn a_star_matches_any_run() {
        assert!(matches_pattern("system:*", "system:node:a"));
        assert!(matches_pattern("a:*:*argocd-*", "a:ns:my-argocd-server"));
        assert!(matches_pattern("*", ""));
        assert!(!matches_pattern("ab*ba", "aba"));
        assert!(!matches_pattern("kube", "kube-system"));
    }
}
