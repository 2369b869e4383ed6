//! The attribute that marks an end-to-end test.

use proc_macro::{TokenStream, TokenTree};

/// `#[e2e]` registers a test that runs everywhere. `#[e2e(needs = [Scheduler])]` runs only where those needs are met.
#[proc_macro_attribute]
pub fn e2e(arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let needs = match &Vec::from_iter(arguments)[..] {
        [] => "[]".into(),
        [TokenTree::Ident(key), _, TokenTree::Group(list)] if key.to_string() == "needs" => list.to_string(),
        _ => panic!("expected #[e2e] or #[e2e(needs = [...])]"),
    };
    let mut tokens = function.clone().into_iter().map(|token| token.to_string());
    let name = tokens.find(|token| token == "fn").and(tokens.next()).expect("#[e2e] is for functions");
    let registration = format!(
        "inventory::submit! {{ crate::runner::Case {{
            path: concat!(module_path!(), \"::{name}\"),
            needs: {{ #[allow(unused_imports)] use crate::needs::Need::*; &{needs} }},
            run: {name},
        }} }}"
    );
    function.extend(registration.parse::<TokenStream>());
    function
}
