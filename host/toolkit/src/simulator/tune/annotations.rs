//! The winner's settings, as the part of a Service's manifest that they go in.

use ebb_api::{
    Entries,
    autoscaling::{CLASS, PREFIX},
    standby::{DURATION, MODE},
};

/// The name that a Plugin would most likely have, if its component's file is called this.
pub fn plugin_name(label: &str) -> String {
    let name = label.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("policy").into()
}

/// A policy's annotations go on the Service, where they override the template's and make no new revision. Standby
/// belongs to the template.
pub fn yaml(class: &str, settings: &Entries) -> String {
    let (standby, parameters): (Vec<_>, Vec<_>) =
        settings.iter().partition(|(name, _)| [MODE, DURATION].contains(&name.as_str()));
    let mut yaml = format!("metadata:\n  annotations:\n    {CLASS}: {}\n", quoted(class));
    yaml.extend(parameters.iter().map(|(name, value)| format!("    {PREFIX}{name}: {}\n", quoted(value))));
    if !standby.is_empty() {
        yaml += "spec:\n  template:\n    metadata:\n      annotations:\n";
        yaml.extend(standby.iter().map(|(key, value)| format!("        {key}: {}\n", quoted(value))));
    }
    yaml
}

/// Always in quotes, since an annotation must be a string even where it looks like a number.
fn quoted(value: &str) -> String {
    let escaped = value.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn any_value_comes_back_as_the_same_string() {
        let odd = "a: \"b\" \\ #c\n\u{1b}\u{a0}é";
        let settings =
            [("spare", "1"), ("odd", odd), (MODE, "paused")].map(|(name, value)| (name.into(), value.into()));
        let read: Value = serde_saphyr::from_str(&yaml(&plugin_name("My_policy."), &settings.into())).unwrap();
        let own = json!({CLASS: "my-policy", "autoscaling.ebb.dev/odd": odd, "autoscaling.ebb.dev/spare": "1"});
        let template = json!({"metadata": {"annotations": {MODE: "paused"}}});
        assert_eq!(read, json!({"metadata": {"annotations": own}, "spec": {"template": template}}));
    }
}
