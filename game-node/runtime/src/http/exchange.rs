//! One call of `http:request`, from its options through each redirect to its response. It does no I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::Regex;
use url::Url;

use crate::hosts::AllowedHost;
use crate::outside::{CallError, HttpRequest, HttpResponse};
use crate::secrets::{Mixed, Piece};

const MAX_REDIRECTS: u32 = 5;
/// What a secret in a URL has escaped. A webhook's secret may be several steps of a path.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
/// With these a script could reach another site at the same address, hide a second request in the body, or
/// get a response that it cannot read.
const ENGINES_HEADERS: [&str; 7] = [
    "accept-encoding",
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "upgrade",
    "expect",
];
/// The only headers that follow a redirect to another site.
const HARMLESS_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];

pub struct Exchange {
    url: Url,
    method: String,
    headers: BTreeMap<String, Vec<u8>>,
    body: Bytes,
    deadline: Duration,
    redirects: u32,
    /// Finds the secrets that the request has, if it has any.
    secrets: Option<Regex>,
}

impl Exchange {
    pub fn new(
        url: &Mixed,
        method: &str,
        headers: BTreeMap<String, Mixed>,
        body: Bytes,
        deadline: Duration,
    ) -> Result<Self, String> {
        let parse = |bytes: &[u8]| Url::parse(str::from_utf8(bytes).ok()?).ok();
        if url.secrets().next().is_some() {
            // If what follows the first text could change the host, this ending does. No secret is looked at yet,
            // since an error would tell of it.
            let opening =
                if let Some(Piece::Plain(text)) = url.0.first() { &text[..] } else { &[] };
            let both = parse(opening).zip(parse(&[opening, b".x@x"].concat()));
            if both.is_none_or(|(it, longer)| it.authority() != longer.authority()) {
                return Err(
                    "a secret in a URL must come after the / that follows the host".to_owned()
                );
            }
        }
        let whole = url.join(|secret| utf8_percent_encode(secret, ESCAPED).to_string());
        let Some(parsed) = parse(&whole).filter(|it| ["http", "https"].contains(&it.scheme()))
        else {
            return Err("url must be a whole URL that starts with http:// or https://".to_owned());
        };
        if !is_token(method)
            || method.eq_ignore_ascii_case("connect")
            || method.eq_ignore_ascii_case("trace")
        {
            return Err(format!("{method:.40} is not a method that can be used"));
        }
        let secrets = finder_of(headers.values().chain([url]).flat_map(Mixed::secrets))?;
        let headers = BTreeMap::from_iter(
            headers.into_iter().map(|(name, value)| (name, value.join(str::to_owned))),
        );
        for (name, value) in &headers {
            if !is_token(name) || ENGINES_HEADERS.contains(&&**name) {
                return Err(format!("the header {name:.80} cannot be set"));
            } else if value.iter().any(|it| it.is_ascii_control() && *it != b'\t') {
                return Err(format!("the header {name:.80} has a control character"));
            }
        }
        Ok(Self {
            url: parsed,
            method: method.to_ascii_uppercase(),
            headers,
            body,
            deadline,
            redirects: 0,
            secrets,
        })
    }

    /// The next request to send, if the game allows it.
    pub fn next(&self, allowed: &[AllowedHost], now: Duration) -> Result<HttpRequest, CallError> {
        let Self { url, method, headers, body, .. } = self;
        let matching =
            allowed.iter().filter(|it| it.has(url) && ["http", "https"].contains(&url.scheme()));
        let why = match matching.map(|it| it.is_private).max() {
            // A redirect's host is not named, since its sender may have put a secret in it.
            None if self.redirects > 0 => "the host is not in [http] allow".to_owned(),
            None => format!(
                "{:.200} is not in [http] allow of game.toml",
                &url[url::Position::BeforeHost..url::Position::AfterPort]
            ),
            Some(false) if url.scheme() == "http" && self.secrets.is_some() => {
                "a secret goes to a public host only over https".to_owned()
            }
            Some(may_be_private) => {
                let (url, method, headers, body) =
                    (url.to_string(), method.clone(), headers.clone(), body.clone());
                let timeout = self.deadline.saturating_sub(now);
                return Ok(HttpRequest { url, method, headers, body, timeout, may_be_private });
            }
        };
        Err(self.at_this_point(CallError::Refused(why)))
    }

    /// Gives the response, unless it leads to another request.
    pub fn hear(
        &mut self,
        response: Result<HttpResponse, CallError>,
    ) -> Result<Option<HttpResponse>, CallError> {
        let HttpResponse { status, headers, body } =
            response.map_err(|it| self.at_this_point(it))?;
        let location = headers.get("location").filter(|_| matches!(status, 301..=303 | 307 | 308));
        let Some(target) = location.and_then(|it| self.url.join(str::from_utf8(it).ok()?).ok())
        else {
            let headers = headers
                .into_iter()
                .map(|(name, value)| (name, self.without_secrets(&value)))
                .collect();
            return Ok(Some(HttpResponse {
                status,
                headers,
                body: self.without_secrets(&body).into(),
            }));
        };
        self.redirects += 1;
        if self.redirects > MAX_REDIRECTS {
            return Err(CallError::Failed(format!("there are over {MAX_REDIRECTS} redirects")));
        }
        if (status == 303 && self.method != "HEAD") || (status < 303 && self.method == "POST") {
            (self.method, self.body) = ("GET".to_owned(), Bytes::new());
            self.headers.remove("content-type");
        }
        if target.origin() != self.url.origin() {
            let has_secret =
                |bytes: &[u8]| self.secrets.as_ref().is_some_and(|it| it.is_match(bytes));
            if has_secret(target.as_str().as_bytes()) {
                return Err(CallError::Failed(
                    "a redirect would take a secret to another site".to_owned(),
                ));
            }
            self.headers
                .retain(|name, value| HARMLESS_HEADERS.contains(&&**name) && !has_secret(value));
        }
        self.url = target;
        Ok(None)
    }

    /// Some codes say that nothing was sent, which is not so after a redirect.
    fn at_this_point(&self, error: CallError) -> CallError {
        match error {
            CallError::Refused(why) | CallError::Unreachable(why) | CallError::Busy(why)
                if self.redirects > 0 =>
            {
                CallError::Failed(format!("a redirect cannot be followed: {why}"))
            }
            error => error,
        }
    }

    /// A site may repeat what it was sent, as in an error about a wrong key.
    fn without_secrets(&self, bytes: &[u8]) -> Vec<u8> {
        self.secrets
            .as_ref()
            .map_or(bytes.to_vec(), |it| it.replace_all(bytes, b"[secret]").into_owned())
    }
}

/// It finds each as it is, and as a URL or JSON may have it.
fn finder_of<'a>(secrets: impl Iterator<Item = &'a str>) -> Result<Option<Regex>, String> {
    let pattern = |letter: char| match letter {
        _ if letter.is_ascii_alphanumeric() => letter.to_string(),
        _ => {
            let (text, code) = (letter.to_string(), u32::from(letter));
            let in_url = utf8_percent_encode(&text, NON_ALPHANUMERIC);
            format!(r"(?:\\?{}|(?i-u:{in_url}|\\u{code:04x}))", regex::escape(&text))
        }
    };
    let longest_first = BTreeSet::from_iter(secrets.map(|it| (Reverse(it.len()), it)));
    let all = Vec::from_iter(
        longest_first.iter().map(|(_, it)| String::from_iter(it.chars().map(pattern))),
    );
    // The error would quote them.
    (!all.is_empty())
        .then(|| Regex::new(&all.join("|")).map_err(|_| "a secret is too long".to_owned()))
        .transpose()
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&it))
}
