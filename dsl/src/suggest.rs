//! Help for a misspelt name.

/// More choices than this would bury the message.
const MOST_CHOICES: usize = 80;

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

fn nearest<'a>(found: &str, allowed: &'a [String]) -> Option<&'a String> {
    let (found, reach) = (found.to_lowercase(), found.len().div_ceil(3));
    let alike = allowed.iter().filter(|name| name.len().abs_diff(found.len()) <= reach.min(16));
    let distances = alike.map(|name| (strsim::osa_distance(&found, &name.to_lowercase()), name));
    let near = distances.filter(|&(distance, _)| distance <= reach && distance < found.len());
    near.min_by_key(|&(distance, _)| distance).map(|(_, name)| name)
}
