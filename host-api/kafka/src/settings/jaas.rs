//! Parses the value of `sasl.jaas.config`: one login module and its options.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

/// The module's class is not kept: `sasl.mechanism` says the same.
pub struct Jaas {
    pub options: BTreeMap<String, String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    Semicolon,
}

/// An error quotes nothing, since any part of the text may be a password.
pub fn parse(text: &str) -> Result<Jaas, &'static str> {
    let mut tokens = tokens(text)?.into_iter();
    let (Some(Token::Text(_class)), Some(Token::Text(flag))) = (tokens.next(), tokens.next()) else {
        return Err("must start with a login module's class and the word `required`");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_lowercase().as_str()) {
        return Err("needs the word `required` after the login module's class");
    }
    let mut options = BTreeMap::new();
    loop {
        match (tokens.next(), tokens.next(), tokens.next()) {
            (None | Some(Token::Semicolon), None, _) => break,
            (Some(Token::Semicolon), ..) => return Err("goes on after its semicolon; give one login module"),
            (Some(Token::Text(key)), Some(Token::Equals), Some(Token::Text(value))) => {
                options.insert(key, value)
            }
            _ => return Err("has an option that is not written as name=\"value\""),
        };
    }
    Ok(Jaas { options })
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let mut chars = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        tokens.push(match first {
            '=' => Token::Equals,
            ';' => Token::Semicolon,
            '"' | '\'' => Token::Text(quoted(&mut chars, first)?),
            '“' | '”' | '‘' | '’' => return Err("has curly quotes; use straight ones"),
            _ if first.is_whitespace() => continue,
            '/' if chars.next_if_eq(&'*').is_some() => {
                while !(chars.next().ok_or("has a comment that is not closed")? == '*'
                    && chars.next_if_eq(&'/').is_some())
                {}
                continue;
            }
            '/' if chars.next_if_eq(&'/').is_some() => {
                // A properties file joins continued lines, so this can swallow the options of the next ones.
                if !chars.any(|c| c == '\n' || c == '\r') && tokens.last() != Some(&Token::Semicolon) {
                    return Err(
                        "has a // comment before its semicolon, which hides the rest; write /* ... */",
                    );
                }
                continue;
            }
            _ => Token::Text(word(first, &mut chars)),
        });
    }
    Ok(tokens)
}

fn word(first: char, chars: &mut Peekable<Chars<'_>>) -> String {
    let mut word = String::from(first);
    while !chars.clone().take(2).eq(['/', '*'])
        && let Some(next) = chars.next_if(|c| !c.is_whitespace() && !"=;".contains(*c))
    {
        word.push(next);
    }
    word
}

fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "has a quote that is not closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(UNCLOSED)? {
            end if end == quote => return Ok(text),
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                itself => itself,
            },
            plain => plain,
        });
    }
}
