//! What a scrape of ebb's pods needs: an account that may read metrics, and the CA.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
};

use anyhow::Result;
use tempfile::TempDir;

use super::{Test, eventually, kubectl, kubectl::program, system};

pub struct Scraper {
    folder: TempDir,
    _binding: system::Undo,
}

impl Scraper {
    pub fn new(test: &Test) -> Self {
        let (name, folder) = (test.name.clone(), tempfile::tempdir().expect("a folder"));
        test.kubectl("create serviceaccount scraper").run();
        kubectl(&format!("create clusterrolebinding {name} --clusterrole=ebb-metrics-reader"))
            .argument(format!("--serviceaccount={name}:scraper"))
            .run();
        // ebb would remember a refusal.
        let can_read = format!("auth can-i get /metrics --as=system:serviceaccount:{name}:scraper");
        let binding = system::Undo::by(move || drop(kubectl(&format!("delete clusterrolebinding {name}")).run()));
        eventually("the account may read metrics", || kubectl(&can_read).try_run());

        let ca = eventually("the controller has issued the certificate", || {
            let template = r#"--output=go-template={{index .data "ca.crt" | base64decode}}"#;
            system::namespace().kubectl("get secret ebb-metrics-tls").argument(template).try_run()
        });
        for (file, text) in [("ca.crt", ca), ("token", test.kubectl("create token scraper").run())] {
            fs::write(folder.path().join(file), text.trim()).expect("room for a file");
        }
        Self { folder, _binding: binding }
    }

    /// The path of `ca.crt` or `token`.
    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.file("token")).expect("the token")
    }

    pub fn try_scrape(&self, pod: IpAddr, token: &str) -> Result<String> {
        program("curl", "--silent --show-error --fail-with-body --noproxy * --connect-to")
            .argument(format!("::{}", SocketAddr::new(pod, 9443)))
            .argument("--cacert")
            .argument(self.file("ca.crt"))
            .argument("--header")
            .argument(format!("authorization: Bearer {token}"))
            .argument("https://ebb-metrics.knative-serving.svc/metrics")
            .try_run()
    }
}
