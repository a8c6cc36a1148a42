//! What a text must look like. Those here are shared; a platform keeps its own beside its checks.

use std::net::IpAddr;
use std::sync::OnceLock;

use ipnet::IpNet;
use regex_lite::Regex;
use url::Url;

use crate::hive::dns;

pub struct Syntax {
    /// Completes "is not ...", and says enough to put it right.
    pub what: &'static str,
    test: Test,
}

enum Test {
    Function(fn(&str) -> bool),
    Pattern(&'static str, OnceLock<Option<Regex>>),
}

impl Syntax {
    pub const fn new(what: &'static str, test: fn(&str) -> bool) -> Self {
        Self { what, test: Test::Function(test) }
    }

    /// The pattern must match the whole text.
    pub const fn pattern(what: &'static str, pattern: &'static str) -> Self {
        Self { what, test: Test::Pattern(pattern, OnceLock::new()) }
    }

    pub fn accepts(&self, text: &str) -> bool {
        match &self.test {
            Test::Function(accepts) => accepts(text),
            Test::Pattern(pattern, compiled) => compiled
                .get_or_init(|| Regex::new(&format!("^(?:{pattern})$")).ok())
                .as_ref()
                .is_some_and(|regex| regex.is_match(text)),
        }
    }
}

pub static IP: Syntax =
    Syntax::new("an IP address, such as 10.0.0.5", |text| parse_ip(text).is_some());
pub static CIDR: Syntax =
    Syntax::new("an address with its prefix length, such as 10.0.0.5/24", |text| {
        parse_cidr(text).is_some()
    });
pub static HOST: Syntax =
    Syntax::new("a lower-case host name or an IP address, with no scheme or port", |text| {
        parse_ip(text).is_some() || dns::is_subdomain(text)
    });
pub static MAC: Syntax = Syntax::new("a unicast MAC address, such as 52:54:00:12:34:56", |text| {
    parse_mac(text).is_some_and(|[first, ..]| first & 1 == 0)
});

pub fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// Parses `address/length`. `IpNet`'s own parser takes leading zeros in an octet, which Go refuses.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
}

pub fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

/// In any of the notations that Go reads: `52:54:00:..`, `52-54-00-..`, `5254.00..` or bare digits.
pub fn parse_mac(text: &str) -> Option<[u8; 6]> {
    let digits =
        [(':', 2), ('-', 2), ('.', 4), ('.', 12)].into_iter().find_map(|(separator, width)| {
            text.split(separator)
                .all(|group| group.len() == width)
                .then(|| text.replace(separator, ""))
        })?;
    hex::decode(digits).ok()?.try_into().ok()
}

/// Parses a URL whose scheme may be left out.
pub fn parse_url(text: &str, default_scheme: &str) -> Option<Url> {
    if text.contains("://") {
        Url::parse(text).ok()
    } else {
        Url::parse(&format!("{default_scheme}://{text}")).ok()
    }
}

/// The path of a cloud service's URL, if that is HTTPS and has no query.
pub fn service_path(text: &str) -> Option<String> {
    let url = parse_url(text, "https")?;
    // `Url` repairs what a browser would, where the installer's parser refuses it.
    let is_strict = !text.contains([' ', '\\', '\t', '\n']) && !text.contains(":///");
    (is_strict && url.scheme() == "https" && url.query().is_none()).then(|| url.path().to_owned())
}
