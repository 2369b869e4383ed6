//! References to variables in a container's command, as the kubelet reads them.

use std::collections::BTreeMap;

/// Without a limit, each variable could double the size of the one before it.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

pub type Variables = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("its references to variables expand to over 1 MiB")]
pub struct TooLarge;

/// Makes the kubelet leave `text` as it is.
pub fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// Replaces each `$(NAME)` that is defined, and each `$$` with `$`.
pub fn expand(text: &str, variables: &Variables) -> Result<String, TooLarge> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        let known = reference.and_then(|(name, after)| Some((variables.get(name)?.as_str(), after)));
        let (replacement, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded += replacement;
        if expanded.len() > MAX_EXPANDED_BYTES {
            return Err(TooLarge);
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn references_expand_as_on_kubernetes() {
        let variables = [("A".into(), "$(A)!".into())].into();
        for (text, expanded) in [("<$(A)>", "<$(A)!>"), ("$$(A)", "$(A)"), ("$(B) $A $(", "$(B) $A $("), ("$$$", "$$")]
        {
            assert_eq!(expand(text, &variables).unwrap(), expanded);
        }
    }

    #[test]
    fn expansion_is_bounded() {
        let variables = Variables::from([("A".into(), "x".repeat(MAX_EXPANDED_BYTES))]);
        assert!(expand("$(A)", &variables).is_ok());
        assert!(expand("$(A)$(A)", &variables).unwrap_err().to_string().ends_with("expand to over 1 MiB"));
    }

    const PIECES: [(&str, &str); 6] =
        [("$(A)", "é$(A)"), ("$$", "$"), ("$(é)", "$(é)"), ("$é", "$é"), ("(A", "(A"), (")", ")")];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_piece_expands_on_its_own(pieces in vec(select(PIECES.to_vec()), 0..8)) {
            let (text, expanded): (String, String) = pieces.into_iter().unzip();
            let variables = Variables::from([("A".into(), "é$(A)".into())]);
            prop_assert_eq!(expand(&text, &variables).unwrap(), expanded);
        }

        #[test]
        fn doubling_each_dollar_protects_any_text(text in "[$()Aé]{0,12}") {
            let variables = Variables::from([("A".into(), "other".into())]);
            prop_assert_eq!(expand(&escape(&text), &variables).unwrap(), text);
        }
    }
}
