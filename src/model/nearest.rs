//! "Did you mean" hints.

/// No Kubernetes name is longer, and edit distance costs the product of the two lengths.
const LONGEST_NAME: usize = 253;

/// The candidate that `typed` is most likely a slip for, if any is close. Case is ignored.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > LONGEST_NAME {
        return None;
    }
    let typed = typed.to_lowercase();
    let furthest = |candidate: &str| typed.len().max(candidate.len()).div_ceil(3);
    candidates
        .into_iter()
        .filter(|candidate| typed.len().abs_diff(candidate.len()) <= furthest(candidate))
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= furthest(candidate))
        .min()
        .map(|(_, candidate)| candidate)
}

/// `; did you mean "NAME"?`, to end a message with, or nothing.
pub fn hint<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_finds_its_name_and_a_stranger_finds_none() {
        let names = ["fast", "standard", "longhorn"];
        assert_eq!(nearest("fsat", names), Some("fast"));
        assert_eq!(nearest("STANDARD", names), Some("standard"));
        assert_eq!(nearest("ceph", names), None);
    }
}
