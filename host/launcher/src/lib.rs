//! What the launcher is told: by the controller in its arguments, and by the helper in lines of JSON on a Unix socket.
//!
//! A pod's launcher and its helper come from one image, but the arguments may come from a later controller.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The program's path in ebb's image.
pub const PROGRAM: &str = "/ebb-launcher";

/// The helper puts the program and its socket in a volume, which the app's containers may only read.
pub const INSTALLED: &str = "/.ebb/ebb-launcher";
pub const SOCKET: &str = "/.ebb/helper.sock";

/// `install PATH` copies the program there.
pub const INSTALL: &str = "install";
/// `run CONFIG COMMAND...` is a container's first process, and runs the app.
pub const RUN: &str = "run";
/// `attach CONFIG` is the postStart hook of a container whose command is unknown. It can only pause the app, and only in
/// a pod that shares its process namespace: no signal from inside a namespace stops its first process.
pub const ATTACH: &str = "attach";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub socket: PathBuf,
    pub container: String,
    /// The image's `STOPSIGNAL`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_signal: Option<String>,
    /// How long the app may take to end after that signal.
    pub grace_seconds: u64,
    /// The commands of the container's exec probes. The helper can have no other command run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub probes: BTreeMap<usize, Vec<String>>,
}

/// The launcher's first message.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub container: String,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    pub action: Action,
}

/// Each is answered once it is done. When the helper's connection ends, the launcher wakes the app.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Pause,
    Stop,
    /// Continues or starts the app.
    Wake,
    /// Fails if the app listened for connections before it was stopped, and does not yet.
    CheckListening,
    /// The pod is being deleted, so from now on only [`Self::Wake`] starts a stopped app.
    End,
    Probe {
        index: usize,
        seconds: u32,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    pub error: Option<String>,
}
