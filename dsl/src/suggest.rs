//! Help for a misspelt name, or a mistyped character.

/// More choices than this would bury the message.
const MOST_CHOICES: usize = 200;

/// Names the choice nearest to `found` if one is near, and lists what is allowed.
pub fn choices<S: AsRef<str>>(found: &str, allowed: impl IntoIterator<Item = S>) -> String {
    let allowed: Vec<String> = allowed.into_iter().map(|name| name.as_ref().to_owned()).collect();
    if allowed.is_empty() {
        return "there is none to choose from".to_owned();
    }
    let mut list = allowed[..allowed.len().min(MOST_CHOICES)].join(", ");
    if allowed.len() > MOST_CHOICES {
        list.push_str(", ...");
    }
    match nearest(found, &allowed) {
        Some(name) => format!("did you mean `{name}`? Allowed: {list}"),
        None => format!("allowed: {list}"),
    }
}

/// The choice that `found` is a misspelling of, if there is one.
pub fn nearest<'a>(found: &str, allowed: &'a [String]) -> Option<&'a String> {
    let (found, reach) = (found.to_lowercase(), found.len().div_ceil(3));
    let alike = allowed.iter().filter(|name| name.len().abs_diff(found.len()) <= reach.min(16));
    let distances = alike.map(|name| (strsim::osa_distance(&found, &name.to_lowercase()), name));
    let near = distances.filter(|&(distance, _)| distance <= reach && distance < found.len());
    near.min_by_key(|&(distance, _)| distance).map(|(_, name)| name)
}

/// Names a character that word processors put in place of ASCII, on the line of a syntax error.
pub fn look_alike(text: &str, offset_bytes: usize) -> Option<String> {
    let start = text.get(..offset_bytes)?.rfind('\n').map_or(0, |at| at + 1);
    text[start..].lines().next()?.chars().find_map(|character| {
        let (what, fix) = match character {
            '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => {
                ("a curly quote", "a straight one")
            }
            '\u{200b}' | '\u{2060}' => ("an invisible character", "nothing"),
            _ if character.is_whitespace() && !character.is_ascii() => {
                ("a special space", "a plain one")
            }
            _ => return None,
        };
        Some(format!(
            "this line has {what}, U+{:04X}; put {fix} in its place",
            u32::from(character)
        ))
    })
}
