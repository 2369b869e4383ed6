//! The one TLS backend.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Returns the provider, and installs it as the process's default, which the HTTP clients use.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C library")]
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    Arc::new(provider)
}
