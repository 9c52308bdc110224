//! Writes users' names and strings into SQL so that they parse back unchanged.

pub fn name_quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// For places where the grammar takes any word, reserved or not, such as a STRUCT's field.
pub(crate) fn name_quoted_if_needed(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_word { name.to_owned() } else { name_quoted(name) }
}

/// A function's body: between `$$` marks, or as a string if it would end them early.
pub fn body_quoted(body: &str) -> String {
    if body.contains("$$") || body.ends_with('$') {
        string_quoted(body)
    } else {
        format!("$${body}$$")
    }
}

/// A double-quoted string literal, on one line.
pub fn string_quoted(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for letter in text.chars() {
        match letter {
            '"' => quoted.push_str("\\\""),
            '\\' => quoted.push_str("\\\\"),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\0' => quoted.push_str("\\0"),
            other => quoted.push(other),
        }
    }
    quoted.push('"');
    quoted
}
