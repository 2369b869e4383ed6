//! Runs this very program in a container: mounted into an empty image, with the libraries that it has loaded.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use bollard::{
    models::{ContainerCreateBody, ContainerInspectResponse, HostConfig},
    query_parameters::CreateImageOptions,
};
use futures::TryStreamExt;

use super::{Engine, Mount, Running, order::ulimits, plain};

const EMPTY_IMAGE: &str = "localhost/ebb-relay";

pub struct Errand<'a> {
    /// Of the container.
    pub name: &'a str,
    /// One of ebb's.
    pub command: &'a str,
    pub mount: Mount,
    pub network: &'a str,
    pub capability: &'a str,
}

impl Engine {
    pub(super) async fn launch_itself(
        &self,
        errand: Errand<'_>,
    ) -> anyhow::Result<(Running, ContainerInspectResponse)> {
        let (mut command, mut mounts) = run_in_container(&self.prepare_itself().await?)?;
        command.push(errand.command.into());
        mounts.push(errand.mount);
        let host_config = HostConfig {
            binds: Some(mounts.iter().map(Mount::bind).collect::<Result<_, _>>()?),
            network_mode: Some(errand.network.into()),
            cap_drop: Some(vec!["ALL".into()]),
            // The second lets it run a program that only its owner may read.
            cap_add: Some(vec![errand.capability.into(), "DAC_OVERRIDE".into()]),
            security_opt: Some(vec!["label=disable".into(), "no-new-privileges".into()]),
            ulimits: ulimits(),
            ..HostConfig::default()
        };
        let (image, entrypoint) = (Some(EMPTY_IMAGE.into()), Some(command));
        let body = ContainerCreateBody { image, entrypoint, host_config: Some(host_config), ..Default::default() };
        let (running, _, found) = self.launch(errand.name, body).await?;
        Ok((running, found))
    }

    /// Makes the image, and a copy of the program: the file that this process came from may have been replaced since.
    async fn prepare_itself(&self) -> anyhow::Result<PathBuf> {
        let _turn = self.preparing.lock().await;
        ensure!(cfg!(target_os = "linux"), "that needs Linux");
        if self.image_id(EMPTY_IMAGE).await?.is_none() {
            let (from_src, repo) = (Some("-".into()), Some(EMPTY_IMAGE.into()));
            let options = CreateImageOptions { from_src, repo, tag: Some("latest".into()), ..Default::default() };
            // A tar archive of no files.
            let archive = bollard::body_full(vec![0; 1024].into());
            self.docker
                .create_image(Some(options), Some(archive), None)
                .try_for_each(async |_| Ok(()))
                .await
                .map_err(plain)?;
        }

        let program = self.scratch.join("ebb");
        if !program.exists() {
            let draft = program.with_extension("draft");
            tokio::fs::copy("/proc/self/exe", &draft).await.and_then(|_| fs::rename(draft, &program))?;
        }
        Ok(program)
    }
}

/// The command that runs `program` in an empty container, and the mounts that it needs.
fn run_in_container(program: &Path) -> anyhow::Result<(Vec<String>, Vec<Mount>)> {
    let mount = |source: &Path, target| Mount { source: source.into(), target, is_writable: false, is_own: false };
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
    let loading = loader.map(|loader| [inside(loader), "--library-path".into(), search]);
    Ok((loading.into_iter().flatten().chain(["/ebb".into()]).collect(), mounts))
}
