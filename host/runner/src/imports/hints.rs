//! What to do about an import or an export that does not fit.

/// The starts of names, and what to do about them. The first row that matches a name applies.
type Table = [(&'static [&'static str], &'static str)];

const IMPORTS: &Table = &[
    (
        &["fermyon:", "spin:"],
        "only Spin has its own interfaces, so use wasi:config for variables and a tcp:// entry in \
         ebb.dev/allowed-hosts for a database",
    ),
    (&["wasmcloud:", "wrpc:"], "only wasmCloud has its own interfaces"),
    (
        &["wasi:keyvalue/", "wasi:blobstore/"],
        "ebb stores no data, so reach a store over HTTP or with a tcp:// entry in ebb.dev/allowed-hosts",
    ),
    (&["wasi:logging/"], "print to standard output or error to write to the log"),
    (&["wasi:config/"], "ebb has wasi:config/store@0.2.0-rc.1 and its drafts"),
    (&["wasi:tls/"], "send HTTPS with wasi:http, or build a TLS library into the component"),
    (&["wasi:http/handler@"], "compose middleware with the handler that it calls"),
    (
        &["wasi:cli/", "wasi:clocks/", "wasi:filesystem/", "wasi:http/", "wasi:io/", "wasi:random/", "wasi:sockets/"],
        "ebb has the stable functions of WASI 0.2 and 0.3, and none of their release candidates",
    ),
];

const EXPORTS: &Table = &[
    (&["wasi:http/"], "build it against a released version of wasi:http"),
    (&["wasi:cli/run"], "it is a command, so build it as a library that handles HTTP requests"),
    (&["fermyon:", "spin:"], "only Spin calls its own triggers"),
];

pub fn for_imports(names: &[String]) -> impl Iterator<Item = &'static str> {
    look_up(IMPORTS, names)
}

pub fn for_exports(names: &[String]) -> impl Iterator<Item = &'static str> {
    look_up(EXPORTS, names)
}

fn look_up(table: &'static Table, names: &[String]) -> impl Iterator<Item = &'static str> + use<> {
    let row_of =
        |name: &String| table.iter().position(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
    std::collections::BTreeSet::from_iter(names.iter().filter_map(row_of)).into_iter().map(|row| table[row].1)
}
