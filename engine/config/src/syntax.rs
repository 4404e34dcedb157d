//! Says where a file is not TOML, and names the characters that look right and are not.

/// The number of the line that holds this byte, from 1. The end of the text is on its last line.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    let last = text.len().saturating_sub(1);
    text.as_bytes()[..offset.min(last)].split(|&byte| byte == b'\n').count()
}

pub(crate) fn explain(text: &str, error: &toml::de::Error) -> String {
    let Some(line) = error.span().map(|span| line_of(text, span.start)) else {
        return error.message().to_owned();
    };
    let hint = kastellan_input::text::look_alike_hint(text, line, "TOML");
    format!("line {line}: {}{hint}", error.message())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::Config;
    use crate::settings::toml_as_json;

    #[test]
    fn look_alikes_are_named_in_configs_settings_and_scenarios() {
        for (line, cause) in [("b =\u{a0}\"c\"", "a no-break space"), ("b = “c”", "curly quotes")] {
            let text = format!("a = 1\n{line}\n");
            let of_config = Config::parse(&text, Path::new("/")).unwrap_err().to_string();
            for message in [of_config, toml_as_json(&text).unwrap_err()] {
                assert!(message.starts_with("line 2: ") && message.contains(cause), "{message}");
            }
        }
    }

    #[test]
    fn a_file_that_ends_too_soon_is_faulted_on_its_last_line() {
        for text in ["a = 1\nb = { c = ", "a = 1\nb = \"\"\"c\n", "a = 1\nb = '''c\n"] {
            let message = toml_as_json(text).unwrap_err();
            assert!(message.starts_with("line 2: "), "{text:?}: {message}");
        }
    }
}
