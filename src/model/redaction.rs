//! Keeps the webhook token out of what is shown.

/// The first segment of a path that carries a token: `/token/TOKEN/mutate`.
pub const TOKEN_PATH: &str = "/token/";

/// The text without any token that it quotes. The API server's errors give the URL that it called.
pub fn without_token(text: &str) -> String {
    let mut parts = text.split(TOKEN_PATH);
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| {
        text + TOKEN_PATH + "***" + part.trim_start_matches(|c: char| c.is_ascii_alphanumeric())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_quotes_the_url_loses_the_token() {
        assert_eq!(
            without_token(r#"Post "https://a/token/0f3c/mutate?timeout=5s""#),
            r#"Post "https://a/token/***/mutate?timeout=5s""#
        );
    }
}
