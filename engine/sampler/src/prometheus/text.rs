//! Reads one line of Prometheus's text format.
//!
//! Client ids may hold commas, quotes and braces, which the `prometheus-parse` crate splits labels at.

#[derive(Debug, PartialEq)]
pub(super) struct Line<'a> {
    labels: Vec<(&'a str, String)>,
    pub value: f64,
}

/// The metric's name, and the rest of the line.
pub(super) fn split_name(line: &str) -> Option<(&str, &str)> {
    line.find(['{', ' ', '\t']).map(|at| line.split_at(at))
}

impl<'a> Line<'a> {
    /// Takes what follows the name.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut labels = Vec::new();
        let mut rest = text.trim_start();
        if let Some(inner) = rest.strip_prefix('{') {
            rest = inner.trim_start();
            while !rest.starts_with('}') {
                let (key, after) = rest.split_once('=')?;
                let (value, after) = unquote(after.trim_start())?;
                labels.push((key.trim(), value));
                rest = after.trim_start_matches([',', ' ']);
            }
            rest = &rest[1..];
        }
        Some(Self { labels, value: rest.split_whitespace().next()?.parse().ok()? })
    }

    /// An empty label is an absent one.
    pub fn label(&self, key: &str) -> Option<&str> {
        let (_, value) = self.labels.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }
}

/// The text between a pair of double quotes, unescaped, and what follows them. JMX quotes names the same way.
pub(super) fn unquote(text: &str) -> Option<(String, &str)> {
    let mut chars = text.strip_prefix('"')?.chars();
    let mut value = String::new();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_commas_quotes_and_braces() {
        let (name, rest) = split_name(r#"rate{clientId="a,b=\"}\\",user="",} 1.5E3 1700000"#).unwrap();
        let line = Line::parse(rest).unwrap();
        assert_eq!((name, line.label("clientid"), line.label("user")), ("rate", Some(r#"a,b="}\"#), None));
        assert_eq!(line.value, 1500.0);
    }

    #[test]
    fn a_broken_line_is_not_a_reading() {
        for rest in ["", "{", "{a=", r#"{a="b"#, r#"{a="b"}"#, " many", "{é} 1"] {
            assert_eq!(Line::parse(rest), None, "{rest}");
        }
    }
}
