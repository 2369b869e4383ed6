//! The class `kourier`: the listeners, routes and clusters of a plain Envoy.

mod authorization;
mod clusters;
mod config;
mod envoy;
mod listeners;
mod resource;
mod routes;

use authorization::Authorization;
use config::Config;
use ebb_ingress_kit::{invalid_configuration, object_name, output};
use ebb_sdk::{
    Entries, Failure, Fault,
    ingress::{self, Gateway, Input, Needs, Output, Translator, Visibility, XdsSecret},
};

struct Kourier;

impl Translator for Kourier {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        let config = Config::read(configuration)?;
        let mut xds = vec![listeners::http(&config), routes::table(false, &[]), routes::table(true, &[])];
        xds.extend(config.authorization.as_ref().map(Authorization::cluster));
        Ok(Needs { reads: vec![], endpoints: true, xds })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let (config, kingress) = (Config::read(&input.configuration).map_err(invalid_configuration)?, &input.kingress);
        let rules: Vec<_> = kingress.rules.iter().filter(|rule| rule.visibility == Visibility::External).collect();
        let mut xds = vec![routes::table(false, &rules), routes::table(true, &rules)];
        for cluster in rules.iter().flat_map(|rule| &rule.paths).flat_map(|path| &path.splits).map(clusters::of_split) {
            if !xds.contains(&cluster) {
                xds.push(cluster);
            }
        }
        let secrets = kingress.tls.iter().map(|tls| &tls.secret).chain(&config.default_secret);
        let xds_secrets: Vec<_> =
            secrets.map(|source| XdsSecret { name: listeners::secret_name(source), source: source.clone() }).collect();
        // Envoy refuses a listener with no filter chain, so the HTTPS listener exists only while there is a certificate.
        if !xds_secrets.is_empty() {
            xds.push(listeners::https(&config, &kingress.tls));
        }
        let service = object_name("knative-serving", "kourier");
        let gateways =
            vec![Gateway { service, visibility: Visibility::External, proxy_protocol: config.proxy_protocol }];
        Ok(Output { xds, xds_secrets, gateways, ..output(vec![]) })
    }
}

ingress::export!(Kourier);
