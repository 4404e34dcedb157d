//! Takes what looks like a secret out of a scenario that is to be committed.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const REDACTED: &str = "REDACTED";
/// A shorter secret is removed only under its own key: elsewhere the same letters are likely something else.
const MIN_COPIED_BYTES: usize = 6;

static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let words = "passw(or)?d|passphrase|secret|token|credential|jaas|authorization|webhook|(api|access|private|keystore|routing).?key";
    Regex::new(&format!("(?i){words}")).expect("a valid pattern")
});
static URL_LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/@\s]+@").expect("a valid pattern"));

/// The values that were found under a secret's key, longest first.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Also removes any copy, under another key, of a secret in `value` or in `more`.
    pub fn remove_from(value: &mut Value, more: &Value) -> Self {
        let mut found = Vec::new();
        for value in [&mut more.clone(), &mut *value] {
            visit(value, false, &mut |text, is_secret| {
                if is_secret {
                    found.push(std::mem::replace(text, REDACTED.to_owned()));
                }
            });
        }
        found.retain(|secret| secret.len() >= MIN_COPIED_BYTES);
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        visit(value, false, &mut |text, _| {
            let plain =
                found.iter().fold(std::mem::take(text), |text, secret| text.replace(secret, REDACTED));
            *text = URL_LOGIN.replace_all(&plain, format!("://{REDACTED}@")).into_owned();
        });
        Self(found)
    }

    pub fn may_be_in(&self, key: &str, bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        SECRET_KEY.is_match(key)
            || URL_LOGIN.is_match(&text)
            || self.0.iter().any(|secret| text.contains(secret))
    }
}

fn visit(value: &mut Value, is_secret: bool, each: &mut impl FnMut(&mut String, bool)) {
    match value {
        Value::String(text) => each(text, is_secret),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, is_secret, each)),
        Value::Object(members) => {
            for (key, member) in members {
                visit(member, is_secret || SECRET_KEY.is_match(key), each);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_goes_from_under_its_key_from_its_copies_and_from_addresses() {
        let mut scenario = json!({
            "settings": {"API_Key": "swordfish", "tokens": ["ab"], "max_tokens": 3, "topic": "abc"},
            "state": {"header": "Bearer swordfish", "url": "https://me:pw@host/x", "earlier": "hunter22"},
        });
        let secrets = Secrets::remove_from(&mut scenario, &json!({"password": "hunter22"}));
        let clean = json!({
            "settings": {"API_Key": "REDACTED", "tokens": ["REDACTED"], "max_tokens": 3, "topic": "abc"},
            "state": {"header": "Bearer REDACTED", "url": "https://REDACTED@host/x", "earlier": "REDACTED"},
        });
        assert_eq!(scenario, clean);
        assert!(secrets.may_be_in("blob", b"\xffswordfish") && !secrets.may_be_in("blob", b"\xffcod"));
    }
}
