//! Runs a subcommand of ebb in a container. The image is empty: the program and its libraries are mounted into it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::ensure;
use bollard::{
    models::{ContainerCreateBody, ContainerInspectResponse, HostConfig},
    query_parameters::CreateImageOptions,
};
use futures::TryStreamExt;
use tokio::{sync::Mutex, task::spawn_blocking};

use crate::{
    host_dir::HostDir,
    node::engine::{
        client::EngineClient,
        config::{Mount, ulimits},
        container::{EngineContainer, OutputStream},
        errors::engine_error,
    },
};

const EMPTY_IMAGE: &str = "localhost/ebb-relay";
/// The copy of this program in the run directory.
const PROGRAM: &str = "ebb";

pub struct SystemContainer<'a> {
    pub name: &'a str,
    pub subcommand: &'a str,
    pub mount: Mount,
    pub network: &'a str,
    /// The Linux capability that the subcommand needs.
    pub capability: &'a str,
}

pub struct SystemContainers {
    client: EngineClient,
    run_dir: Arc<HostDir>,
    /// Held while the image and the copy of the program are made.
    preparing: Mutex<()>,
}

impl SystemContainers {
    pub fn new(client: EngineClient, run_dir: Arc<HostDir>) -> Self {
        Self { client, run_dir, preparing: Mutex::default() }
    }

    pub async fn start(
        &self,
        spec: SystemContainer<'_>,
    ) -> anyhow::Result<(EngineContainer, OutputStream, ContainerInspectResponse)> {
        let (mut command, mut mounts) = command_and_mounts(&self.prepare().await?)?;
        command.push(spec.subcommand.into());
        mounts.push(spec.mount);
        let host_config = HostConfig {
            binds: Some(mounts.iter().map(Mount::bind).collect::<Result<_, _>>()?),
            network_mode: Some(spec.network.into()),
            cap_drop: Some(vec!["ALL".into()]),
            // DAC_OVERRIDE lets the container run a program that only its owner may read.
            cap_add: Some(vec![spec.capability.into(), "DAC_OVERRIDE".into()]),
            security_opt: Some(vec!["label=disable".into(), "no-new-privileges".into()]),
            ulimits: ulimits(),
            ..HostConfig::default()
        };
        let (image, entrypoint) = (Some(EMPTY_IMAGE.into()), Some(command));
        let body = ContainerCreateBody { image, entrypoint, host_config: Some(host_config), ..Default::default() };
        self.client.create_and_start(spec.name, body, None).await
    }

    /// Makes the image, and copies the program, because its file may have been replaced since this process started.
    async fn prepare(&self) -> anyhow::Result<PathBuf> {
        let _preparing = self.preparing.lock().await;
        ensure!(cfg!(target_os = "linux"), "that needs Linux");
        if self.client.image_id(EMPTY_IMAGE).await?.is_none() {
            let (from_src, repo) = (Some("-".into()), Some(EMPTY_IMAGE.into()));
            let options = CreateImageOptions { from_src, repo, tag: Some("latest".into()), ..Default::default() };
            // A tar archive of no files.
            let archive = bollard::body_full(vec![0; 1024].into());
            self.client
                .docker
                .create_image(Some(options), Some(archive), None)
                .try_for_each(async |_| Ok(()))
                .await
                .map_err(engine_error)?;
        }

        if !self.run_dir.exists(PROGRAM) {
            let (run_dir, mut program) = (self.run_dir.clone(), File::open("/proc/self/exe")?);
            let mode = program.metadata()?.permissions().mode() & 0o777;
            spawn_blocking(move || run_dir.replace(PROGRAM, mode, |copy| io::copy(&mut program, copy).map(drop)))
                .await??;
        }
        Ok(self.run_dir.path().join(PROGRAM))
    }
}

/// The command that runs `program` in an empty container, and the mounts that it needs.
fn command_and_mounts(program: &Path) -> anyhow::Result<(Vec<String>, Vec<Mount>)> {
    let mount = |source: &Path, target| Mount { source: source.into(), target, is_writable: false, relabel: false };
    let (maps, mut mounts) = (fs::read_to_string("/proc/self/maps")?, vec![mount(program, "/ebb".into())]);
    let files = maps.lines().filter_map(|line| line.find('/').map(|start| Path::new(&line[start..])));
    let libraries: BTreeSet<_> =
        files.filter(|file| file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))).collect();
    let inside = |path: &Path| format!("/host{}", path.display());
    let folders: BTreeSet<_> = libraries.iter().filter_map(|library| library.parent()).collect();
    mounts.extend(folders.iter().map(|folder| mount(folder, inside(folder))));

    let loader = libraries
        .iter()
        .find(|library| library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-")));
    let search = folders.into_iter().map(inside).collect::<Vec<_>>().join(":");
    let loader_command = loader.map(|loader| [inside(loader), "--library-path".into(), search]);
    Ok((loader_command.into_iter().flatten().chain(["/ebb".into()]).collect(), mounts))
}
